"""Ownership: which namespace owns a work directory, and which run holds an experiment."""
