"""Converts a whole configuration."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalfleet.commands.opencompass.datasets import convert_dataset
from evalfleet.commands.opencompass.fields import UNKNOWN, Fields, given, taking
from evalfleet.commands.opencompass.interpreter import read_config
from evalfleet.commands.opencompass.models import convert_model
from evalfleet.commands.opencompass.stages import convert_runner, convert_stage
from evalfleet.commands.opencompass.values import Note, Table, Unknown
from evalfleet_api import API_VERSION
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.validation import parse

_DEFAULT_WORK_DIR = "outputs/default"
# OpenCompass settings that have no counterpart. Other unknown names are the file's own variables.
_WITHOUT_A_PLACE = {
    "summarizer": "every score is shown; write its groups as summaryGroups",
    "model_dataset_combinations": "every model is evaluated on every dataset",
    "judge_models": "write them under judges",
    "judge_model": "write it under judges",
    "lark_bot_url": "nothing is posted",
    "_base_": "import those files under `with read_base():`",
}

_Entry = dict[str, Any]


@dataclass(frozen=True)
class Converted:
    name: str
    # Only the fields that the file sets, without defaults.
    fields: dict[str, Any]
    spec: EvalRunSpec
    notes: list[Note]
    # The API keys in the file, by the environment variable that replaces each.
    keys: dict[str, str]

    @property
    def manifest(self) -> dict[str, Any]:
        return {
            "apiVersion": API_VERSION,
            "kind": "EvalRun",
            "metadata": {"name": self.name},
            "spec": self.fields,
        }


def convert(path: Path) -> Converted:
    """Raises InvalidInputError, including the notes, if the converted fields are not a valid run."""
    notes: list[Note] = []
    keys: dict[str, str] = {}
    scope = read_config(path, notes)
    fields = _spec_fields(Fields(scope, "", notes), notes, keys)
    notes = sorted(set(notes))
    try:
        for part in ("models", "datasets"):
            if part not in fields:
                raise InvalidInputError(f"it has no {part} that can be carried over; add some")
        spec = parse(EvalRunSpec, fields, at="spec")
    except InvalidInputError as error:
        problems = [f"{path}: {line}" for line in str(error).split("\n")]
        raise InvalidInputError("\n".join([*problems, *map(str, notes)])) from None
    name = re.sub(r"[^a-z0-9]+", "-", path.stem.lower())[:63].strip("-") or "imported"
    return Converted(name, fields, spec, notes, keys)


def _spec_fields(top: Fields, notes: list[Note], keys: dict[str, str]) -> dict[str, Any]:
    models = list(_entries(top, "models", lambda fields: convert_model(fields, keys), notes))
    datasets = list(_entries(top, "datasets", convert_dataset, notes))
    stages = {}
    for stage in ("infer", "eval"):
        with top.inner(stage) as fields:
            stages[stage] = convert_stage(fields, stage)
    if "runner" in top and "runner" not in stages["infer"] and not _is_in_a_stage(top.table, "runner"):
        with top.inner("runner") as fields:
            fields.note(None, "it stands in no stage, and is taken for infer's")
            stages["infer"] |= convert_runner(fields, "infer")
    for name, remedy in _WITHOUT_A_PLACE.items():
        if name in top:
            top.note(name, f"it is left out: {remedy}")
    return given(
        models=named_apart(models),
        datasets=named_apart(datasets),
        **stages,
        storage={"workDir": top.take("work_dir") or _DEFAULT_WORK_DIR},
        station=given(path=top.take("station_path")),
    )


def _entries(
    top: Fields, name: str, convert_one: Callable[[Fields], _Entry | None], notes: list[Note]
) -> Iterator[_Entry]:
    found = top.raw(name)
    for item in found if isinstance(found, list) else [] if found is None else [found]:
        # An import from a bundled file is modelled as a list, but may be a single entry.
        if isinstance(item, list) and len(item) == 1 and isinstance(item[0], Table) and item[0].module:
            (item,) = item
        if isinstance(item, Table):
            with taking(item, name, notes) as fields:
                entry = convert_one(fields)
            if entry:
                yield entry
        elif isinstance(item, Unknown):
            notes.append(Note(item.line, f"{name}: {UNKNOWN}"))
        else:
            top.note(name, "an entry that is no dict is left out")


def _is_in_a_stage(scope: Table, name: str) -> bool:
    stages = (scope.values.get(stage) for stage in ("infer", "eval"))
    return any(isinstance(stage, Table) and stage.values.get(name) is scope.values[name] for stage in stages)


def named_apart(entries: list[_Entry]) -> list[_Entry]:
    """Numbers duplicate names, as of two prompts for one benchmark or two folders named `final`."""
    taken: set[str] = set()
    for entry in entries:
        first = name = entry.get("name") or entry["benchmark"]
        number = 1
        while name.casefold() in taken:
            number += 1
            entry["name"] = name = f"{first}-{number}"
        taken.add(name.casefold())
    return entries
