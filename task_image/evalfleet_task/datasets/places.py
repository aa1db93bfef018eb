"""Where a dataset's rows are: which files hold a split of a subset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import join
from typing import Protocol

from evalfleet_api.datasets import Dataset
from evalfleet_api.text import listing, quote
from evalfleet_task.datasets.formats import ENDINGS
from evalfleet_task.datasets.sources import Source


class Place(Protocol):
    @property
    def has_splits(self) -> bool:
        """A single file has none."""

    def subsets(self, split: str) -> list[str]:
        """Those that have the split, in order. Empty if the rows are not kept by subset."""

    def sources(self, subset: str | None, split: str) -> list[Source]:
        """The files, in order. Raises InvalidInputError if there is none."""


def place_of(dataset: Dataset, root: Path) -> Place:
    assert dataset.path is not None
    source = Source(dataset.path, root, "path", dataset.encoding, dataset.sheet)
    return local_place(source, dataset.hub.config if dataset.hub else None, dataset.scored_split)


def local_place(
    source: Source, config: str | None, main_split: str, endings: Sequence[str] = ENDINGS
) -> Place:
    """A file that is named after a subset alone holds `main_split`."""
    return _Folder(source, config, main_split, endings) if source.path.is_dir() else _File(source)


@dataclass(frozen=True)
class _File:
    source: Source
    has_splits = False

    def subsets(self, split: str) -> list[str]:
        return []

    def sources(self, subset: str | None, split: str) -> list[Source]:
        return [self.source]


@dataclass(frozen=True)
class _Folder:
    source: Source
    config: str | None
    main_split: str
    endings: Sequence[str]
    has_splits = True

    def subsets(self, split: str) -> list[str]:
        if self._find(None, split):
            return []
        names = {entry.name if entry.is_dir() else entry.stem for entry in self.source.path.iterdir()}
        return sorted(name for name in names if not name.startswith(".") and self._find(name, split))

    def sources(self, subset: str | None, split: str) -> list[Source]:
        found = self._find(subset, split)
        if not found:
            there = listing(sorted(entry.name for entry in self.source.path.iterdir()))
            wanted = quote(join(subset or "", f"{split}.jsonl"))
            raise self.source.refusal(f"there is no {wanted} or the like, only {there}; add it")
        return [replace(self.source, name=join(self.source.name, name)) for name in found]

    def _find(self, subset: str | None, split: str) -> list[str]:
        stems = [join(subset, split)] if subset else [split, join(self.config or "", split)]
        stems += [subset] if subset and split == self.main_split else []
        names = (stem + ending for stem in stems for ending in self.endings)
        return [name for name in names if (self.source.path / name).is_file()][:1]
