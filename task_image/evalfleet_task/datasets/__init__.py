"""From a user's file and templates to examples that are ready to ask."""

from evalfleet_task.datasets.example import Example, Shot
from evalfleet_task.datasets.loading import load_examples

__all__ = ["Example", "Shot", "load_examples"]
