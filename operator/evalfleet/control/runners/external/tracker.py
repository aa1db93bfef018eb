"""Submits, polls and cancels one scheduler's jobs in the background, so that no controller blocks."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from evalfleet.control.runners.base import Ended
from evalfleet.control.runners.external.job import ExternalJob, Files
from evalfleet.control.runners.external.status import ending_of, is_over
from evalfleet.control.schedulers.base import Job, JobReport, SubmitError, UnknownError
from evalfleet.control.schedulers.site import Connection
from evalfleet_api.errors import PermanentError, TaskExit

_UNEXPLAINED_REFUSALS = 5
_LONGEST_TICK_SECONDS = 0.5

log = logging.getLogger(__name__)


class JobTracker:
    def __init__(self, connection: Connection, family: str, on_change: Callable[[ExternalJob], None]) -> None:
        self._scheduler = connection.scheduler
        self._interval = connection.poll_seconds
        self._grace = connection.grace_seconds
        self._tick = min(_LONGEST_TICK_SECONDS, self._interval / 5)
        self._family = family
        self._on_change = on_change
        # The jobs that are not closed, each with the state last passed to `on_change`.
        self._open: dict[ExternalJob, object] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._asked_at = 0.0
        self._trouble: str | None = None
        self._has_jobs = asyncio.Event()
        self._spawn(self._repeat(self._check_files))
        self._spawn(self._repeat(self._poll_when_due))

    def track(self, job: ExternalJob) -> None:
        job.changed_at = time.monotonic()
        self._open[job] = None
        self._has_jobs.set()

    def submit(self, job: ExternalJob) -> None:
        job.busy = True
        self.track(job)
        self._spawn(self._submit(job))

    def cancel(self, job: ExternalJob) -> None:
        if not (job.record.closed or job.record.cancelled):
            job.changed_at, self._asked_at = time.monotonic(), 0
            self._save(job, cancelled=True)
            job.stop_script()

    async def close(self) -> None:
        """Stops tracking. The jobs keep running."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _repeat(self, step: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._has_jobs.wait()
            try:
                await step()
            except Exception:
                # This loop must survive, since nothing else tracks these jobs.
                log.exception("Following jobs failed, and is tried again")
                await asyncio.sleep(self._interval)
            if not self._open:
                self._has_jobs.clear()
            await asyncio.sleep(self._tick)

    async def _submit(self, job: ExternalJob) -> None:
        try:
            await self._submit_until_taken(job)
        except UnknownError as error:
            job.note(error=f"its submission is unconfirmed: {error}")
        except (PermanentError, OSError) as error:
            job.stop_script()
            self._save(job, ending=Ended(TaskExit.PERMANENT, str(error)), closed=True)
        finally:
            job.busy, job.changed_at = False, time.monotonic()
            self._notify(job)

    async def _submit_until_taken(self, job: ExternalJob) -> None:
        refusal: SubmitError | None = None
        for tries in count(1):
            if job.record.cancelled:
                return
            try:
                # A refused submission may still have created the job, for example after a timeout.
                found = await self._scheduler.find(self._view(job)) if refusal else None
            except UnknownError:
                pass
            else:
                try:
                    self._save(job, id=found or await self._scheduler.submit(self._view(job)))
                    job.note(error=None)
                    return
                except SubmitError as error:
                    refusal = error
            assert refusal is not None
            if refusal.lasting or (refusal.lasting is None and tries >= _UNEXPLAINED_REFUSALS):
                raise PermanentError(f"its job was refused: {refusal}")
            job.note(error=f"its job was refused, and is offered again: {refusal}")
            self._notify(job)
            pause = time.monotonic() + self._interval * min(tries, 12) / 2
            while time.monotonic() < pause and not job.record.cancelled:
                await asyncio.sleep(self._tick)

    async def _check_files(self) -> None:
        jobs = [job for job in self._open if job.record.ending is None]
        for job, files in await asyncio.to_thread(_read_files, jobs):
            now = time.monotonic()
            job.found(files, now)
            over = not job.busy and is_over(job.status, now, self._grace)
            if job.echo:
                job.echo.catch_up(ended=over)
            if over:
                job.busy = True
                self._spawn(self._conclude(job))
            self._notify(job)

    async def _conclude(self, job: ExternalJob) -> None:
        # If the scheduler is wrong, the job must not keep running beside the next attempt.
        job.stop_script()
        if job.record.id and not (job.status.started or job.record.cancelled):
            with suppress(UnknownError, OSError):
                text = await self._scheduler.log(self._view(job))
                with job.folder.console.open("a", encoding="utf-8", errors="replace") as console:
                    console.write(text)
        state = job.folder.read(ended=True).state
        ending = ending_of(job.status, answered_some=bool(state and state.usage and state.usage.answered))
        self._save(job, ending=ending, closed=job.status.over_since is not None)
        job.busy = False
        self._notify(job)

    async def _poll_when_due(self) -> None:
        now = time.monotonic()
        jobs = [job for job in self._open if not job.busy]
        # Poll more often just after a job was submitted, ended or was cancelled.
        calm = min((now - job.changed_at for job in jobs), default=0)
        if not jobs or now - self._asked_at < min(self._interval, max(self._interval / 5, calm / 2)):
            return
        self._asked_at = now
        await asyncio.gather(*(self._find(job) for job in jobs if job.record.id is None))
        known = [job for job in jobs if job.record.id]
        await self._cancel([job for job in known if job.record.cancelled and job.status.over_since is None])
        await self._poll_jobs(known)
        for job in jobs:
            if job.record.ending and job.status.over_since is not None:
                self._save(job, closed=True)
            self._notify(job)

    async def _find(self, job: ExternalJob) -> None:
        try:
            found = await self._scheduler.find(self._view(job))
        except UnknownError as error:
            job.note(error=job.status.error or f"its submission is unconfirmed: {error}")
            return
        if found:
            self._save(job, id=found)
            job.note(report=None, over_since=None, error=None)
        else:
            job.reported(JobReport("absent"), time.monotonic())

    async def _cancel(self, jobs: Sequence[ExternalJob]) -> None:
        """The command is repeated until the scheduler reports that the job is over."""
        now = time.monotonic()
        due = [
            job for job in jobs if job.cancel_sent_at is None or now - job.cancel_sent_at >= self._interval
        ]
        for job in due:
            job.cancel_sent_at = now
        try:
            if due:
                await self._scheduler.cancel([self._view(job) for job in due])
        except UnknownError as error:
            self._warn_once(f"Cancelling failed, and is tried again: {error}")
        for job in due:
            job.cancel_delivered = True

    async def _poll_jobs(self, jobs: Sequence[ExternalJob]) -> None:
        views = [self._view(job) for job in jobs]
        try:
            seen = await self._scheduler.poll(views) if views else {}
        except UnknownError as error:
            seen = {view.name: error for view in views}
        for job, view in zip(jobs, views, strict=True):
            if isinstance(news := seen[view.name], JobReport):
                job.reported(news, time.monotonic())
                continue
            self._warn_once(f"The scheduler cannot be read, and is asked again: {news}")
            job.note(error=f"its state is unknown: {news}")

    def _view(self, job: ExternalJob) -> Job[Any]:
        return job.for_scheduler(self._family)

    def _save(self, job: ExternalJob, **changes: Any) -> None:
        try:
            job.save(**changes)
        except OSError as error:
            # After a restart, the job's name and exit file are enough to recover the record.
            self._warn_once(f"The record of job {job.record.name} was not saved: {error}")

    def _notify(self, job: ExternalJob) -> None:
        news = (job.observation(), job.record.closed)
        if job in self._open and self._open[job] != news:
            self._open[job] = news
            if job.record.closed:
                del self._open[job]
            self._on_change(job)

    def _warn_once(self, words: str) -> None:
        if words != self._trouble:
            self._trouble = words
            log.warning("%s", words)


def _read_files(jobs: Sequence[ExternalJob]) -> list[tuple[ExternalJob, Files]]:
    found = []
    for job in jobs:
        try:
            found.append((job, job.read_files()))
        except FileNotFoundError:
            # Somebody removed the folder, so only the scheduler can report on the job.
            found.append((job, Files(job.status.started, 0, None)))
        except OSError as error:
            log.debug("%s: %s", job.folder.path, error)
    return found
