"""The input of loading: a dataset of the manifest, and what its benchmark adds."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalfleet_api.datasets import Dataset
from evalfleet_api.models import Generation


@dataclass(frozen=True)
class Published:
    """A benchmark as its authors published it."""

    hub_id: str | None
    # None if the benchmark does not say, or the manifest scores another split or config of it.
    rows: int | None
    # The manifest gives the dataset a name that is not one of the benchmark's.
    is_renamed: bool


@dataclass(frozen=True)
class Definition:
    """A dataset merged with its benchmark's fields."""

    dataset: Dataset
    # The benchmark's settings are kept apart, since a model's rank between them and the dataset's.
    generation: Generation | None = None
    # The subsets are the benchmark's full list, and not the user's choice.
    takes_any_subsets: bool = False
    notes: Sequence[str] = ()
    # The system message is the benchmark's, so the instruction in a file of examples may replace it.
    yields_system: bool = False
    published: Published | None = None
