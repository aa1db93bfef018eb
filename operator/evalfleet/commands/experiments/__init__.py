"""Finds experiment directories for the commands, and loads their boards."""
