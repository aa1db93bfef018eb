"""From a user's files to examples that are ready to ask.

`files` finds the files and selects the rows, `formats` reads each file as rows, and `examples` renders and
checks those. `loading.load_dataset` calls them in that order.
"""

from evalfleet_task.datasets.definition import Definition, Published
from evalfleet_task.datasets.examples.example import Example, Shot
from evalfleet_task.datasets.loading import Loaded, load_dataset

__all__ = ["Definition", "Example", "Loaded", "Published", "Shot", "load_dataset"]
