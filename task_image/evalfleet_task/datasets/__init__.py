"""From a user's file and templates to examples that are ready to ask."""

from evalfleet_task.datasets.definition import Definition, Published
from evalfleet_task.datasets.examples.example import Example, Shot
from evalfleet_task.datasets.loading import Loaded, load_dataset

__all__ = ["Definition", "Example", "Loaded", "Published", "Shot", "load_dataset"]
