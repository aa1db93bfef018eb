"""Converts an OpenCompass configuration to an EvalRun. The file is parsed, and never executed.

`interpreter` works out the values of its variables, and `converting` maps them to a manifest's fields.
Whatever is not converted is listed with its line.
"""
