"""Runners: the places where a task's attempts run."""
