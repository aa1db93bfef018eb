"""`attempts/launch.json`, which lets `evalfleet run` adopt the jobs of a launcher that was killed.

The names of tasks and attempts derive from the run and its launch. Given those two, the controllers create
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
        # Without the record, jobs are cancelled instead of adopted, which loses only requests in flight.
        with suppress(OSError):
            record = _Launched(metadata=run.metadata, launch=run.status.launch)
            write_bytes(storage, _FILE, encode_document(record.dump()))


def forget(storage: Storage) -> None:
    with suppress(OSError):
        storage.delete(_FILE)


def earlier_launch(storage: Storage, run: EvalRun) -> EvalRun | None:
    """The run as it was launched before, if that launch never ended and had the same spec."""
    record = read_record(storage, _FILE, _Launched)
    if record is None or record.metadata.name != run.metadata.name:
        return None
    if record.launch.spec_digest != spec_digest(run):
        return None
    status = EvalRunStatus(launch=record.launch, start_time=record.metadata.creation_timestamp)
    return run.model_copy(update={"metadata": record.metadata, "status": status})


def planned_again(run: EvalRun) -> EvalRun:
    """Requests a rerun, since data or weights may have changed while no launcher was running."""
    number = run.status.launch.number if run.status.launch else 0
    metadata = run.metadata.model_copy(update={"annotations": {RERUN_ANNOTATION: f"after {number}"}})
    return run.model_copy(update={"metadata": metadata})
