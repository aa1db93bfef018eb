"""Experiments: how a run chooses its directory, and the layout inside it."""

import json
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Literal, TypeVar

from pydantic import ValidationError

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import LATEST, EvalRunSpec
from evalfleet_api.schema import Record
from evalfleet_api.summary import Summary
from evalfleet_store.formats import DamagedError, is_newer, newer_format
from evalfleet_store.storage import Storage, read_bytes

TIME_FORMAT = "%Y%m%d_%H%M%S"
PREDICTIONS = "predictions"
BOARD_FILE = "board.json"

_MARKER = "experiment.json"
_REFUSED = "configs/refused"
_SUMMARY = re.compile(r"summary/summary_(\d{8}_\d{6})(?:_(\d+))?\.json")
_TIMESTAMPED = re.compile(r"(\d{8}_\d{6})(?:-(\d+))?")

Stored = TypeVar("Stored", bound=Record)


class _Marker(Record):
    format_version: Literal[1] = 1
    id: str
    created: datetime
    created_by: str | None = None


class _Dated(Record):
    created: datetime


@dataclass(frozen=True)
class Pair:
    model: str
    dataset: str

    def __str__(self) -> str:
        return f"{self.model}/{self.dataset}"


@dataclass(frozen=True)
class Experiment:
    name: str
    id: str
    storage: Storage
    created: datetime
    # The owner that created the directory, or None if it already held files.
    created_by: str | None

    def plans(self) -> list[str]:
        """The ids of the plans that were completed here."""
        return [
            plan for plan in self.storage.child("configs").folders() if self.storage.exists(plan_file(plan))
        ]

    def note_refusal(self) -> None:
        """Marks an experiment that was refused before its first plan, so that `latest` skips it."""
        with suppress(OSError):
            if not self.plans():
                self.storage.create(_REFUSED, b"")

    def has_answers(self) -> bool:
        return bool(self.storage.child(PREDICTIONS).folders())

    def has_only_results(self) -> bool:
        """True for an experiment that `evalfleet fetch` copied without --all."""
        return bool(summary_files(self.storage)) and not self.has_answers() and not self.plans()

    def was_refused(self) -> bool:
        return self.storage.exists(_REFUSED) and not self.plans()


def predictions_folder(pair: Pair) -> str:
    return f"{PREDICTIONS}/{pair}"


def plan_folder(plan: str) -> str:
    return f"configs/{plan}"


def plan_file(plan: str) -> str:
    return f"{plan_folder(plan)}/plan.json"


def failures_folder(plan: str, pair: Pair) -> str:
    """Failures are stored with their launch, so the next launch retries them."""
    return f"{plan_folder(plan)}/failures/{pair}"


def summary_files(storage: Storage) -> list[str]:
    """The summary of each launch of an experiment, newest first."""
    files = filter(None, map(_SUMMARY.fullmatch, storage.files("summary")))
    return [file[0] for file in sorted(files, key=lambda file: (file[1], int(file[2] or 1)), reverse=True)]


def summary_time(file: str) -> datetime:
    """Of one of the `summary_files`."""
    found = _SUMMARY.fullmatch(file)
    assert found is not None
    return datetime.strptime(found[1], TIME_FORMAT).replace(tzinfo=UTC)


def launched_at(storage: Storage) -> dict[str, datetime]:
    """When each launch of an experiment was planned, by its plan's id. A damaged plan is skipped."""
    found = {}
    for plan in storage.child("configs").folders():
        with suppress(DamagedError):
            if record := read_record(storage, plan_file(plan), _Dated):
                found[plan] = record.created
    return found


def last_summary(storage: Storage) -> Summary | None:
    files = summary_files(storage)
    return read_record(storage, files[0], Summary) if files else None


def is_experiment(storage: Storage) -> bool:
    return storage.exists(_MARKER)


def require_known_layout(storage: Storage) -> None:
    """Refuses a newer release's experiment, for callers that copy its files without parsing them."""
    with suppress(DamagedError):
        read_record(storage, _MARKER, _Marker)


def find_experiment(work_dir: Storage, name: str) -> Experiment | None:
    if name == LATEST:
        return _latest(work_dir)
    marker = read_record(work_dir, f"{name}/{_MARKER}", _Marker)
    return None if marker is None else _experiment(work_dir, name, marker)


def _continue_experiment(work_dir: Storage, name: str, owner: str) -> Experiment:
    """The named experiment, which is created if it does not exist."""
    if found := find_experiment(work_dir, name):
        if found.has_only_results():
            raise InvalidInputError(
                f"{found.storage.location} has results and no answers, so going on there would ask "
                "everything again; bring them with `evalfleet fetch --all --overwrite`, or name another"
            )
        return found
    if name == LATEST:
        return _new_experiment(work_dir, f"{datetime.now(UTC):{TIME_FORMAT}}", owner)
    return _experiment(work_dir, name, _claim(work_dir, name, None if work_dir.exists(name) else owner))


def choose_experiment(
    work_dir: Storage, spec: EvalRunSpec, name: str, *, owner: str, new: bool
) -> Experiment:
    """A `new` experiment gets `name`, numbered if taken. Modes that ask no model need an existing one."""
    if spec.mode in ("Eval", "Summarize") and not spec.reads_station:
        found = None if new else find_experiment(work_dir, name)
        if found is None:
            missing = "none is named" if new else f"{work_dir.location} has no experiment {name}"
            raise InvalidInputError(
                f"mode {spec.mode} works on an existing experiment, and {missing}; "
                "name one with --reuse or spec.experiment, or read from a station"
            )
        return found
    return _new_experiment(work_dir, name, owner) if new else _continue_experiment(work_dir, name, owner)


def _new_experiment(work_dir: Storage, name: str, owner: str) -> Experiment:
    """Claims an unused directory. Calling this again with the same owner returns the same one."""
    for number in count(1):
        # The separator is a hyphen, because with an underscore YAML would read the name as a number.
        candidate = name if number == 1 else f"{name}-{number}"
        if work_dir.files(candidate) and not work_dir.exists(f"{candidate}/{_MARKER}"):
            continue
        marker = _claim(work_dir, candidate, owner)
        if marker.created_by == owner:
            return _experiment(work_dir, candidate, marker)
    raise AssertionError


def read_record(storage: Storage, path: str, kind: type[Stored]) -> Stored | None:
    """None if the file is absent. Raises DamagedError, or PermanentError if its format is newer."""
    data = read_bytes(storage, path)
    if data is None:
        return None
    try:
        return kind.model_validate_json(data)
    except ValidationError as error:
        if is_newer(error):
            raise newer_format(storage, path) from error
        raise DamagedError(f"{storage.location}/{path} is damaged; remove it") from error


def encode_document(document: object) -> bytes:
    return (json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def _experiment(work_dir: Storage, name: str, marker: _Marker) -> Experiment:
    return Experiment(name, marker.id, work_dir.child(name), marker.created, marker.created_by)


def _claim(work_dir: Storage, name: str, owner: str | None) -> _Marker:
    path = f"{name}/{_MARKER}"
    marker = _Marker(id=uuid.uuid4().hex, created=datetime.now(UTC), created_by=owner)
    if work_dir.create(path, encode_document(marker.dump())):
        return marker
    return read_record(work_dir, path, _Marker) or _claim(work_dir, name, owner)


def _latest(work_dir: Storage) -> Experiment | None:
    """The last timestamped experiment, or else the newest named one. Refused experiments are skipped."""

    def age(experiment: Experiment) -> tuple[str, int, datetime]:
        match = _TIMESTAMPED.fullmatch(experiment.name)
        return (match[1], int(match[2] or 1), experiment.created) if match else ("", 0, experiment.created)

    names = [name for name in work_dir.folders() if name != LATEST and work_dir.exists(f"{name}/{_MARKER}")]
    found = sorted(filter(None, (find_experiment(work_dir, name) for name in names)), key=age, reverse=True)
    return next((experiment for experiment in found if not experiment.was_refused()), None)
