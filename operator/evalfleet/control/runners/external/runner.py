"""The runner of external jobs. It answers from memory, which one tracker for each scheduler keeps current."""

import asyncio
import os
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from evalfleet.control.resources.base import RunKey, run_key_of
from evalfleet.control.runners.base import Attempt, NotNowError, Observation, Output, Pace, Queued
from evalfleet.control.runners.external.job import RECORD, ExternalJob, JobRecord
from evalfleet.control.runners.external.script import HEADERS_FILE, exports, job_script, variables_of
from evalfleet.control.runners.external.tracker import JobTracker
from evalfleet.control.runners.folders import AttemptFolder, ConsoleTail
from evalfleet.control.runners.gpu_pool import GpuPool, share_of_machine, sharing_of
from evalfleet.control.schedulers.site import Schedulers
from evalfleet_api import headers
from evalfleet_api.evaltask import EvalTask
from evalfleet_api.hashing import digest
from evalfleet_api.stages import RunnerType
from evalfleet_api.work import Confinement


@dataclass(kw_only=True)
class ExternalRunner:
    # Where relative paths start.
    root: Path
    # Holds the jobs' folders. Only one runner may use it.
    scratch: Path
    schedulers: Schedulers
    takes: Callable[[EvalTask], bool]
    on_change: Callable[[RunKey], None]
    pace: Pace
    gpus: Sequence[str] = ()
    confinement: Confinement | None = None
    # Raises PermanentError for a task that must not run.
    admit: Callable[[EvalTask], None] = lambda _: None
    # Gets what attempts print.
    echo: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        # Derived from the folder, so that the next runner in this folder finds the jobs by the same names.
        self._family = f"ef-{digest(str(self.scratch.resolve()))[:5]}"
        self._pool = GpuPool(self.gpus)
        self._jobs: dict[tuple[str, str], ExternalJob] = {}
        self._trackers: dict[RunnerType, JobTracker] = {}

    async def __aenter__(self) -> Self:
        """Adopts the jobs that were submitted from this folder earlier."""
        # A bridge has a folder for each namespace, and a local run has no namespace.
        paths = (*self.scratch.glob(f"*/{RECORD}"), *self.scratch.glob(f"*/*/{RECORD}"))
        # Load all records before tracking any, so that a damaged record leaves the folder untouched.
        for job in [ExternalJob.load(path) for path in paths]:
            self._jobs[job.record.namespace, job.record.name] = job
            if not job.record.closed:
                job.found(job.read_files(), time.monotonic())
                self._pool.hold(str(job.folder.path), job.record.devices, sharing_of(job.record.settings))
                self._tracker(job.record.type).track(job)
        return self

    async def __aexit__(self, *_: object) -> None:
        """The jobs keep running."""
        await asyncio.gather(*(tracker.close() for tracker in self._trackers.values()))

    @property
    def jobs(self) -> list[ExternalJob]:
        return list(self._jobs.values())

    @property
    def open_jobs(self) -> list[ExternalJob]:
        """The jobs that their scheduler has not released yet."""
        return [job for job in self._jobs.values() if not job.record.closed]

    def claim_gpus(self, attempt: Attempt) -> bool:
        spec = attempt.task.spec
        if spec.runner.type != "Local":
            return True
        sharing = sharing_of(self.schedulers.layered("Local", spec.runner.settings))
        return self._pool.claim(str(self._folder(attempt).path), spec.gpus, sharing, run_key_of(attempt.task))

    async def submit(self, attempt: Attempt, *, peers: int) -> Queued:
        folder = self._folder(attempt)
        try:
            job = self._prepare(attempt, folder, peers)
        except BaseException as error:
            self._pool.release(str(folder.path))
            if isinstance(error, OSError):
                raise NotNowError(f"the job's folder cannot be written: {error}") from error
            raise
        self._jobs[job.record.namespace, job.record.name] = job
        self._tracker(job.record.type).submit(job)
        return Queued()

    async def poll(self, attempts: Sequence[Attempt]) -> dict[str, Observation]:
        return {attempt.name: job.observation() for attempt in attempts if (job := self._job(attempt))}

    async def read(self, attempt: Attempt, *, ended: bool) -> Output:
        return await asyncio.to_thread(self._folder(attempt).read, ended=ended)

    async def cancel(self, attempt: Attempt) -> None:
        self.cancel_jobs(filter(None, [self._job(attempt)]))

    def cancel_jobs(self, jobs: Iterable[ExternalJob]) -> None:
        for job in jobs:
            if not job.record.closed:
                self._tracker(job.record.type).cancel(job)

    def forget(self, job: ExternalJob) -> None:
        """Removes a closed job's folder."""
        del self._jobs[job.record.namespace, job.record.name]
        shutil.rmtree(job.folder.path, ignore_errors=True)

    def _prepare(self, attempt: Attempt, folder: AttemptFolder, peers: int) -> ExternalJob:
        task = attempt.task
        kind, gpus = task.spec.runner.type, task.spec.gpus
        self.admit(task)
        settings = self.schedulers.resolve(kind, task.spec.runner.settings, gpus, self.root)
        devices = self._pool.devices_of(str(folder.path))
        variables = {} if gpus else {"CUDA_VISIBLE_DEVICES": ""}
        if kind == "Local":
            # A remote user would not notice that the task had fallen back to the CPU.
            self._pool.check(task.spec.model, gpus, cpu_stands_in=False)
            key = run_key_of(task)
            guests = (job.record for job in self.open_jobs if job.key != key)
            peers += sum(record.computes and record.type == "Local" for record in guests)
            variables = share_of_machine(devices, peers)

        file = attempt.file(str(self.root)).model_copy(update={"confinement": self.confinement})
        script = job_script(folder.path, self.root, folder.prepare(file), settings.of(kind), variables)
        # Environment variables may hold tokens.
        mode = 0o600 if variables_of(settings.of(kind)) else 0o644
        (folder.path / "job.sh").touch(mode)
        (folder.path / "job.sh").write_bytes(os.fsencode(script))
        if values := headers.as_variables(task.spec.runner.header_values):
            (folder.path / HEADERS_FILE).touch(0o600)
            (folder.path / HEADERS_FILE).write_text("\n".join(exports(values)), encoding="utf-8")
        record = JobRecord(
            name=attempt.name,
            namespace=task.metadata.namespace,
            run=run_key_of(task).name,
            task_uid=task.metadata.uid,
            type=kind,
            settings=settings,
            gpus=gpus,
            devices=devices,
            computes=task.spec.computes,
        )
        job = ExternalJob(folder, record, ConsoleTail(folder, self.echo) if self.echo else None)
        # Save before submitting, so that after a crash the job is looked up instead of submitted again.
        job.save()
        return job

    def _job(self, attempt: Attempt) -> ExternalJob | None:
        return self._jobs.get((attempt.task.metadata.namespace, attempt.name))

    def _folder(self, attempt: Attempt) -> AttemptFolder:
        return AttemptFolder(self.scratch / attempt.task.metadata.namespace / attempt.name)

    def _tracker(self, kind: RunnerType) -> JobTracker:
        if kind not in self._trackers:
            self._trackers[kind] = JobTracker(self.schedulers.connection(kind), self._family, self._changed)
        return self._trackers[kind]

    def _changed(self, job: ExternalJob) -> None:
        if job.record.closed:
            # The script removes this file, unless the job never started.
            with suppress(OSError):
                (job.folder.path / HEADERS_FILE).unlink()
        waiting = self._pool.release(str(job.folder.path)) if job.record.closed else []
        for key in (*waiting, job.key):
            self.on_change(key)
