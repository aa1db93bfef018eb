"""`attempts/launch.json`: what lets the next `evalfleet run` take up the jobs of one that was killed.

The names of tasks and attempts derive from the run and its launch. Given those two, the controllers make
the same tasks again, and find each attempt in its folder.
"""

from contextlib import suppress
from typing import Literal

from evalfleet.control.controllers.launches import spec_digest
from evalfleet_api.evalrun import RERUN_ANNOTATION, EvalRun, EvalRunStatus, Launch
from evalfleet_api.meta import Metadata
from evalfleet_api.schema import Record
from evalfleet_store.experiment import encode_document, read_record
from evalfleet_store.storage import Storage, write_bytes

_FILE = "attempts/launch.json"


class _Launched(Record):
    format_version: Literal[1] = 1
    metadata: Metadata
    launch: Launch


def remember(storage: Storage, run: EvalRun) -> None:
    if run.status.launch:
        # Without it the jobs are cancelled rather than taken up, which loses only what is in flight.
        with suppress(OSError):
            record = _Launched(metadata=run.metadata, launch=run.status.launch)
            write_bytes(storage, _FILE, encode_document(record.dump()))


def forget(storage: Storage) -> None:
    with suppress(OSError):
        storage.delete(_FILE)


def earlier_launch(storage: Storage, run: EvalRun) -> EvalRun | None:
    """The run as it was launched before, if that never ended and asked for the same."""
    record = read_record(storage, _FILE, _Launched)
    if record is None or record.metadata.name != run.metadata.name:
        return None
    if record.launch.spec_digest != spec_digest(run):
        return None
    status = EvalRunStatus(launch=record.launch, start_time=record.metadata.creation_timestamp)
    return run.model_copy(update={"metadata": record.metadata, "status": status})


def planned_again(run: EvalRun) -> EvalRun:
    """The old plan knows nothing of the data or weights that changed while no launcher ran."""
    number = run.status.launch.number if run.status.launch else 0
    metadata = run.metadata.model_copy(update={"annotations": {RERUN_ANNOTATION: f"after {number}"}})
    return run.model_copy(update={"metadata": metadata})
