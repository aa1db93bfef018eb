"""The supervisor: a process that runs one program, monitors it and cleans up after it.

It starts once for every program, as a top-level package. So it imports few modules, only from the standard
library, and its own modules by relative names.
"""
