"""The process that runs one program, watches it and clears up after it.

It is started for every program, as a package by itself. So it imports little, only from the standard
library, and its own modules by relative names.
"""
