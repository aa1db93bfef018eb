"""The base of DLC, VOLC and RJOB, which all have the commands submit, find, list, status, cancel and log.

No vendor documents its listing, so polling falls back to asking for each job. Nor does any document its error
for an unknown job, so a job is `absent` only when two commands agree.
"""

import asyncio
import re
import shlex
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, Generic

from evalfleet.control.schedulers import replies
from evalfleet.control.schedulers.base import Chosen, Entry, Job, JobReport, JobState, UnknownError
from evalfleet.control.schedulers.commands import CommandLine, Reply
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import one_line

PAGE_SIZE = 100
# A listing includes finished jobs. Beyond this many pages, asking for each job is faster.
_MAX_PAGES = 10
_ASKED_TOGETHER = 4
_MAX_LOG_LENGTH = 16_000


class Vendor(ABC, Generic[Chosen]):
    # The runner's field name in a manifest.
    block: ClassVar[str]
    states: ClassVar[Mapping[str, JobState]]
    # The states in which a job waits for resources or for a person, in lower case.
    blocked: ClassVar[Collection[str]]
    paged: ClassVar[bool] = True

    def __init__(self, commands: CommandLine) -> None:
        self._commands = commands

    @abstractmethod
    def read_listing(self, reply: Reply) -> list[Entry]: ...

    @abstractmethod
    def read_status(self, reply: Reply, job_id: str) -> Entry | None:
        """None if the reply suggests that there is no such job."""

    def _name(self, job: Job[Chosen]) -> str:
        return job.name

    def _values(self, settings: Chosen) -> dict[str, str]:
        """Extra placeholder values. Jobs share a listing if these values and their options are the same."""
        return {}

    def _options(self, settings: Chosen) -> list[str]:
        """Options that every command gets."""
        return []

    def _took_cancel(self, reply: Reply) -> bool:
        return not replies.failed(reply)

    async def find(self, job: Job[Chosen]) -> str | None:
        entries = self.read_listing(await self._call("find", job))
        # The services match any part of a name.
        found = next((entry.id for entry in entries if self._name(job) in (entry.name, entry.id)), None)
        if found is None and self.paged and len(entries) >= PAGE_SIZE:
            raise UnknownError(f"{self.block} lists too many jobs with names like {self._name(job)}")
        if found is not None and not re.fullmatch(replies.ID, found):
            raise UnknownError(f"{self.block} gives the job an unreadable id: {one_line(found, 80)}")
        return found

    async def poll(self, jobs: Sequence[Job[Chosen]]) -> dict[str, JobReport | UnknownError]:
        groups: dict[tuple[str, ...], list[Job[Chosen]]] = defaultdict(list)
        for job in jobs:
            groups[job.family, *self._values(job.settings).values(), *self._options(job.settings)].append(job)
        seen = await asyncio.gather(*map(self._poll_together, groups.values()))
        return {name: report for group in seen for name, report in group.items()}

    async def cancel(self, jobs: Sequence[Job[Chosen]]) -> None:
        jobs = [job for job in jobs if job.id]
        errors = await asyncio.gather(*map(self._cancel, jobs))
        refused = [(job, error) for job, error in zip(jobs, errors, strict=True) if error]
        # Cancelling a finished job fails too, with a message that varies by release, so check the state.
        seen = await self.poll([job for job, _ in refused])
        for job, error in refused:
            report = seen[job.name]
            if isinstance(report, UnknownError) or report.state in ("queued", "running"):
                raise error

    async def log(self, job: Job[Chosen]) -> str:
        reply = await self._call("log", job)
        if reply.code:
            raise UnknownError(reply.words)
        return reply.out[-_MAX_LOG_LENGTH:]

    def _require(self, **settings: object) -> None:
        for name, value in settings.items():
            if value is None:
                raise InvalidInputError(f"{self.block}.{name}: required by this runner")
        self._commands.require("submit", "find", "status", "cancel")

    async def _call(self, command: str, job: Job[Chosen], *more: str, **values: str) -> Reply:
        values |= {"id": job.id or "", "name": self._name(job), "family": job.family}
        values |= self._values(job.settings)
        return await self._commands.call(command, *self._options(job.settings), *more, env=None, **values)

    async def _cancel(self, job: Job[Chosen]) -> UnknownError | None:
        try:
            reply = await self._call("cancel", job)
        except UnknownError as error:
            return error
        return None if self._took_cancel(reply) else replies.unreadable(reply)

    async def _poll_together(self, jobs: list[Job[Chosen]]) -> dict[str, JobReport | UnknownError]:
        try:
            listed, ailing = await self._list(jobs), False
        except UnknownError:
            listed, ailing = {}, True
        found: dict[str, Entry | UnknownError | None] = {job.name: listed.get(job.id or "") for job in jobs}
        rest = [job for job in jobs if found[job.name] is None]
        while rest:
            some, rest = rest[:_ASKED_TOGETHER], rest[_ASKED_TOGETHER:]
            answers = await asyncio.gather(*map(self._ask, some))
            found.update(zip((job.name for job in some), answers, strict=True))
            if ailing and all(isinstance(answer, UnknownError) for answer in answers):
                # The service is down or rate-limited, and a timeout for every job would add nothing.
                found.update(dict.fromkeys((job.name for job in rest), answers[0]))
                break
        return {job.name: self._report(job, found[job.name]) for job in jobs}

    async def _list(self, jobs: list[Job[Chosen]]) -> dict[str, Entry]:
        listed: dict[str, Entry] = {}
        for page in range(_MAX_PAGES if self.paged else 1):
            if sum(job.id not in listed for job in jobs) <= 1:
                break
            reply = await self._call("list", jobs[0], page=str(page + 1), offset=str(page * PAGE_SIZE))
            entries = self.read_listing(reply)
            known = len(listed)
            listed.update((entry.id, entry) for entry in entries)
            # A site's own command may ignore paging, and return the same entries again.
            if len(entries) < PAGE_SIZE or len(listed) == known:
                break
        return listed

    async def _ask(self, job: Job[Chosen]) -> Entry | UnknownError | None:
        try:
            reply = await self._call("status", job)
            entry = self.read_status(reply, job.id or "")
            if entry is None and await self.find(job) == job.id:
                return replies.unreadable(reply)
        except UnknownError as error:
            return error
        return entry

    def _report(self, job: Job[Chosen], entry: Entry | UnknownError | None) -> JobReport | UnknownError:
        if not isinstance(entry, Entry):
            return entry or JobReport("absent")
        state, word = self._commands.meaning(entry.state, self.states), one_line(entry.state, 80)
        if state is None:
            return UnknownError(f"{self.block} gives the job a state that is not known: {word}")
        reason = f" ({one_line(entry.reason, 200)})" if entry.reason else ""
        if state == "queued":
            words = f"{word} in {self.block.upper()}{reason}"
            known = word.casefold()
            return JobReport(state, words, blocked=known in self.blocked, paused=known == "suspended")
        # The state does not tell who stopped it.
        if state == "preempted" or (state == "stopped" and getattr(job.settings, "preemptible", False)):
            return JobReport("preempted", f"its job was preempted{reason}")
        if state == "timeout":
            return JobReport(state, f"its job reached its time limit{reason}")
        if state == "failed" and reason:
            return JobReport(state, f"its job failed{reason}")
        return JobReport(state)


def entry_command(job: Job[Chosen]) -> str:
    """The job's command as one string, for a service that hands it to a shell."""
    return shlex.join(["bash", str(job.script)])
