"""Runners, which start and follow the attempts of tasks."""
