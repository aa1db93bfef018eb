"""Whose a work directory is, and which run holds an experiment."""
