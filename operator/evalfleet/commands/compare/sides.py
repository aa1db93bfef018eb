"""Finds the results files of the two sides, A and B."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from evalfleet.commands.experiments.locations import find_directory, open_location
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.storage import is_s3, joined
from evalfleet_api.summary import Summary
from evalfleet_api.text import listing
from evalfleet_store.experiment import read_record, summary_files
from evalfleet_store.storage import Storage

WHAT_TO_NAME = "name an experiment, a work directory, or a results/<model>/<dataset>.jsonl"
_ENDINGS = (".json", ".jsonl")
_ROWS = re.compile(r"results/([^/]+)/([^/]+)\.jsonl")


@dataclass(frozen=True)
class RowsFile:
    folder: Storage
    stem: str

    @property
    def name(self) -> str:
        return f"{self.stem}.jsonl"

    def __str__(self) -> str:
        return joined(self.folder.location, self.name)


@dataclass(frozen=True)
class Side:
    # The path of the experiment, or of the single results file.
    path: str
    # The results files by model and dataset.
    files: dict[str, dict[str, RowsFile]]
    is_file: bool = False
    # The last summary's path and content.
    last_summary: tuple[str, Summary] | None = None

    @cached_property
    def left_over(self) -> set[tuple[str, str]]:
        """The models and datasets whose results are of an earlier launch, and not in the last summary."""
        if self.last_summary is None:
            return set()
        stored = {(model, dataset) for model, datasets in self.files.items() for dataset in datasets}
        return stored - {(score.model, score.dataset) for score in self.last_summary[1].scores}

    @property
    def datasets(self) -> list[str]:
        return sorted({dataset for files in self.files.values() for dataset in files})


class Chosen(NamedTuple):
    model: str
    dataset: str
    file: RowsFile


def find_side(location: str) -> Side:
    if not is_s3(location) and not Path(location).exists():
        raise InvalidInputError(f"{location} does not exist; {WHAT_TO_NAME}")
    names_a_file = location.endswith(_ENDINGS) if is_s3(location) else not Path(location).is_dir()
    if names_a_file:
        return _lone_file(location)
    directory = find_directory(open_location(location))
    files: dict[str, dict[str, RowsFile]] = {}
    for found in filter(None, map(_ROWS.fullmatch, directory.files("results"))):
        model, dataset = found.groups()
        files.setdefault(model, {})[dataset] = RowsFile(directory.child(f"results/{model}"), dataset)
    if not files:
        raise InvalidInputError(
            f"{directory.location} has no results; finish that experiment, or name another"
        )
    return Side(directory.location, files, last_summary=_last_summary(directory))


def _lone_file(location: str) -> Side:
    if not location.endswith(_ENDINGS):
        raise InvalidInputError(f"{location} is no results file; {WHAT_TO_NAME}")
    folder, name = posixpath.split(location)
    file = RowsFile(open_location(folder), name.rpartition(".")[0])
    if not file.folder.exists(file.name):
        raise InvalidInputError(f"{location} has no rows beside it, in {file.name}; {WHAT_TO_NAME}")
    return Side(str(file), {Path(folder).absolute().name: {file.stem: file}}, is_file=True)


def _last_summary(storage: Storage) -> tuple[str, Summary] | None:
    file = next(iter(summary_files(storage)), None)
    summary = read_record(storage, file, Summary) if file else None
    return (file, summary) if file and summary else None


def choose(
    a: Side, b: Side, model_a: str | None, model_b: str | None, dataset: str | None
) -> tuple[list[tuple[Chosen, Chosen]], list[str]]:
    """The files to compare, and notes on what only one side has."""
    models = _models(a, b, model_a, model_b)
    chosen, notes = [], []
    if model_a is None and model_b is None:
        paired_a, paired_b = zip(*models, strict=True)
        notes += _left_out("the models", a.files.keys() - paired_a, b.files.keys() - paired_b)
    for first, second in models:
        here, there = a.files[first], b.files[second]
        if a.is_file and b.is_file:
            names = list(zip(here, there, strict=True))
        else:
            names = [(name, name) for name in here if name in there]
            if not (dataset or a.is_file or b.is_file):
                notes += _left_out(f"{first}'s datasets", here.keys() - there, there.keys() - here)
        chosen += [
            (Chosen(first, one, here[one]), Chosen(second, other, there[other]))
            for one, other in names
            if dataset in (None, one, other)
        ]
    if not chosen:
        raise InvalidInputError(
            f"the models have no dataset {f'{dataset} ' if dataset else ''}in common: A has "
            f"{listing(a.datasets)}, and B has {listing(b.datasets)}; for a renamed one, name the two files"
        )
    for letter, side, used in zip("AB", (a, b), zip(*chosen, strict=True), strict=True):
        old = [f"{one.model}/{one.dataset}" for one in used if (one.model, one.dataset) in side.left_over]
        if old:
            notes.append(f"{letter}'s {listing(old)} is of an earlier launch, and not in its last summary.")
    return chosen, notes


def _models(a: Side, b: Side, model_a: str | None, model_b: str | None) -> list[tuple[str, str]]:
    if model_a is None and model_b is None and (both := [name for name in a.files if name in b.files]):
        return [(name, name) for name in both]
    return [(_model(a, "a", model_a, model_b), _model(b, "b", model_b, model_a))]


def _model(side: Side, letter: str, named: str | None, other: str | None) -> str:
    if named is None and len(side.files) == 1:
        return next(iter(side.files))
    name = named or other
    if name is None or name not in side.files:
        lack = f"no results of a model {name}" if name else "several models, and none that both sides have"
        raise InvalidInputError(
            f"{side.path} has {lack}; set --model-{letter} to one of {listing(side.files)}"
        )
    return name


def _left_out(kind: str, of_a: Collection[str], of_b: Collection[str]) -> list[str]:
    sides = (("A", of_a), ("B", of_b))
    return [f"Of {kind}, only {letter} has {listing(sorted(names))}." for letter, names in sides if names]
