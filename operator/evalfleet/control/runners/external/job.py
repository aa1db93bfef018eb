"""One external job: its record, its folder and its last known status."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from evalfleet.control.resources.base import RunKey
from evalfleet.control.runners.base import Ended, Observation
from evalfleet.control.runners.external.status import OVER, JobStatus, observation_of
from evalfleet.control.runners.folders import AttemptFolder, ConsoleTail
from evalfleet.control.schedulers.base import Job, JobReport
from evalfleet_api.errors import PermanentError
from evalfleet_api.pods import without_env_values
from evalfleet_api.schedulers import RunnerSettings, SchedulerSettings
from evalfleet_api.schema import Record
from evalfleet_api.stages import RunnerType
from evalfleet_store.formats import is_newer, newer_format
from evalfleet_store.storage import FileStorage

RECORD = "job.json"
_LONGEST_NAME = 63


class JobRecord(Record):
    """`job.json`. The fields of `RunnerSettings` and of `Ended` are part of its format."""

    format_version: Literal[1] = 1
    name: str
    namespace: str
    run: str
    task_uid: str
    type: RunnerType
    settings: RunnerSettings
    gpus: int
    # The GPUs that a Local job holds on the bridge's machine.
    devices: list[str] = Field([])
    computes: bool = False
    id: str | None = None
    cancelled: bool = False
    ending: Ended | None = None
    # The scheduler has released the job too, so there is nothing left to poll or cancel.
    closed: bool = False


@dataclass(frozen=True)
class Files:
    started: bool
    state_bytes: int
    exit_code: int | None


@dataclass(eq=False)
class ExternalJob:
    folder: AttemptFolder
    record: JobRecord
    echo: ConsoleTail | None = None
    # The job is being submitted or concluded, and must not be polled meanwhile.
    busy: bool = False
    # The time of the last change that the scheduler should soon report.
    changed_at: float = 0
    cancel_sent_at: float | None = None
    # The scheduler's cancel command has finished.
    cancel_delivered: bool = False
    status: JobStatus = field(init=False)
    _state_bytes: int = 0

    def __post_init__(self) -> None:
        self.status = JobStatus(id=self.record.id, cancelled=self.record.cancelled)

    @classmethod
    def load(cls, path: Path) -> "ExternalJob":
        try:
            return cls(AttemptFolder(path.parent), JobRecord.model_validate_json(path.read_bytes()))
        except ValidationError as error:
            if is_newer(error):
                raise newer_format(FileStorage(path.parent), path.name) from None
            raise PermanentError(f"{path} is damaged; cancel its job, and remove it") from None

    @property
    def key(self) -> RunKey:
        return RunKey(self.record.namespace, self.record.run)

    @property
    def settings(self) -> SchedulerSettings:
        return self.record.settings.of(self.record.type)

    def for_scheduler(self, family: str) -> Job[Any]:
        # Cut the middle of a long name: its start is for people, and its end makes it unique.
        name = f"{family}-{self.record.name}"
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 21].rstrip('-')}-{name[-20:].lstrip('-')}"
        return Job(name, family, self.folder.path, self.record.gpus, self.settings, self.record.id)

    def observation(self) -> Observation:
        held = len(self.record.devices) if self.record.type == "Local" else self.record.gpus
        return self.record.ending or observation_of(self.status, held)

    def save(self, **changes: Any) -> None:
        """The record in memory changes even if the write fails."""
        self.record = self.record.model_copy(update=changes)
        self.note(id=self.record.id, cancelled=self.record.cancelled)
        stored = JobRecord.model_validate(without_env_values(self.record.model_dump(mode="json")))
        # The file is synced, since a record lost in a crash would get the job submitted again.
        draft = self.folder.path / f".{RECORD}.tmp"
        with draft.open("w", encoding="utf-8") as file:
            file.write(stored.model_dump_json(indent=2))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder.path / RECORD)

    def note(self, **changes: Any) -> None:
        self.status = replace(self.status, **changes)

    def reported(self, report: JobReport, now: float) -> None:
        since = (self.status.over_since or now) if report.state in OVER else None
        # Keep the error of an unconfirmed submission until its job is found.
        self.note(report=report, over_since=since, error=None if self.record.id else self.status.error)

    def read_files(self) -> Files:
        """Blocks. Listing the folder clears NFS's cached knowledge that a file was absent."""
        names = os.listdir(self.folder.path)  # noqa: PTH208
        size = self.folder.states.stat().st_size if self.folder.states.name in names else 0
        code = (self.folder.path / "exit").read_bytes().strip() if "exit" in names else b""
        return Files(
            "started" in names and "revoked" not in names, size, int(code) if code.isdigit() else None
        )

    def found(self, files: Files, now: float) -> None:
        if files.state_bytes != self._state_bytes:
            self._state_bytes = files.state_bytes
            self.note(wrote_at=now)
        if files.exit_code is not None and self.status.exit_code is None:
            self.changed_at = now
            self.note(exit_code=files.exit_code, exited_at=now)
        self.note(started=files.started)

    def stop_script(self) -> None:
        """Makes a running script stop its task, and keeps a script that has not started from running one."""
        with suppress(OSError):
            (self.folder.path / "cancel").touch()
            (self.folder.path / "started").mkdir()
            (self.folder.path / "revoked").touch()
