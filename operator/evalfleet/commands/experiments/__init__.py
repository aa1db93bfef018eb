"""Finds experiment directories for the commands, and stores and loads their boards."""
