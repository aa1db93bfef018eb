"""Benchmarks by name: the built-in files, and those that other packages add."""

from evalfleet_task.benchmarks.resolving import resolve

__all__ = ["resolve"]
