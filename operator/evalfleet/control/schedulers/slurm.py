"""Slurm, through sbatch, squeue and scancel. Where sacct works, it adds the reason why a job ended."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from evalfleet.control.schedulers.base import (
    Entry,
    Job,
    JobReport,
    JobState,
    Scheduler,
    SubmitError,
    UnknownError,
)
from evalfleet.control.schedulers.commands import CommandLine, Reply, as_options
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schedulers import SlurmSettings

POLL_SECONDS = 10
COMMANDS = {
    "submit": ["sbatch", "--parsable"],
    # List by user, since asking for an id that Slurm has forgotten is an error. The header proves success.
    "list": ["squeue", "--all", "--states=all", "--user={user}", "--format=%i|%T|%r|%j"],
    "history": [
        "sacct",
        "--parsable2",
        "--allocations",
        "--format=JobID,State,Reason,JobName",
        "--jobs={ids}",
    ],
    "cancel": ["scancel", "--quiet"],
}

_STATES: dict[str, JobState] = {
    **dict.fromkeys(["PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD"], "queued"),
    **dict.fromkeys(["RESV_DEL_HOLD", "SPECIAL_EXIT", "SUSPENDED", "STOPPED"], "queued"),
    **dict.fromkeys(["RUNNING", "RESIZING", "SIGNALING"], "running"),
    **dict.fromkeys(["COMPLETING", "STAGE_OUT"], "stopping"),
    **dict.fromkeys(["FAILED", "OUT_OF_MEMORY", "DEADLINE"], "failed"),
    **dict.fromkeys(["PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "REVOKED"], "preempted"),
    "COMPLETED": "succeeded",
    "CANCELLED": "stopped",
    "TIMEOUT": "timeout",
}
_ENDINGS = {
    "OUT_OF_MEMORY": "it ran out of memory; raise slurm.memory",
    "TIMEOUT": "its job reached its time limit (slurm.time)",
    "PREEMPTED": "its job was preempted",
    "NODE_FAIL": "its node failed",
    "BOOT_FAIL": "its node did not boot",
    "DEADLINE": "its job missed its deadline",
}
_PASSES = re.compile(
    "MaxSubmit|GrpSubmit|temporarily|try again|Unable to contact|timed out|Zero Bytes|not responding", re.I
)
_LASTS = re.compile("invalid|unrecognized|not available|can not be satisfied|denied|not permitted", re.I)
_NO_REASON = ("None", "", "BeginTime", "Prolog")


class Slurm(Scheduler[SlurmSettings]):
    def __init__(self, commands: CommandLine) -> None:
        self._commands = commands

    def check(self, settings: SlurmSettings, gpus: int) -> None:
        self._commands.require("submit", "list", "cancel")
        for option in settings.extra_args or ():
            if not option.startswith("--") or option == "--":
                raise InvalidInputError(f"slurm.extraArgs: write {option!r} as --name=value")
            if option.startswith(("--cluster=", "--clusters")):
                raise InvalidInputError("slurm.extraArgs: set SLURM_CLUSTERS, so that squeue looks there too")

    async def submit(self, job: Job[SlurmSettings]) -> str:
        return read_submission(await self._commands.call("submit", *submit_options(job)))

    async def find(self, job: Job[SlurmSettings]) -> str | None:
        return next((entry.id for entry in await self._queue() if entry.name == job.name), None)

    async def poll(self, jobs: Sequence[Job[SlurmSettings]]) -> dict[str, JobReport | UnknownError]:
        # Match the name too, because Slurm reuses ids.
        entries = {(entry.id, entry.name): entry for entry in await self._queue()}
        forgotten = [job.id or "" for job in jobs if (job.id, job.name) not in entries]
        if forgotten and self._commands.has("history"):
            with suppress(UnknownError):
                past = read_table(await self._call("history", ids=",".join(forgotten)))
                # Accounting can lag, and report a job as running long after it has ended.
                over = (entry for entry in past if _STATES.get(entry.state) not in ("queued", "running"))
                entries = {(entry.id, entry.name): entry for entry in over} | entries
        return {job.name: self._report(entries.get((job.id or "", job.name))) for job in jobs}

    async def cancel(self, jobs: Sequence[Job[SlurmSettings]]) -> None:
        await self._call("cancel", *(job.id for job in jobs if job.id))

    async def _queue(self) -> list[Entry]:
        return read_table(await self._call("list", user=str(os.getuid())))

    async def _call(self, command: str, *more: str, **values: str) -> Reply:
        # These variables are filters, which could hide a job from squeue or from scancel.
        filters = ("SQUEUE_", "SCANCEL_", "SACCT_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(filters)}
        return await self._commands.call(command, *more, env=env, **values)

    def _report(self, entry: Entry | None) -> JobReport | UnknownError:
        if entry is None:
            return JobReport("absent")
        state = self._commands.meaning(entry.state, _STATES)
        if state is None:
            return UnknownError(f"squeue gives the job a state that is not known: {entry.state}")
        if state != "queued":
            return JobReport(state, _ENDINGS.get(entry.state))
        if entry.state == "PENDING" and entry.reason not in _NO_REASON:
            return JobReport(state, f"pending in Slurm ({entry.reason})", blocked=True)
        blocked = entry.state not in ("PENDING", "CONFIGURING")
        paused = entry.state in ("SUSPENDED", "STOPPED")
        return JobReport(state, f"{entry.state.lower()} in Slurm", blocked=blocked, paused=paused)


def submit_options(job: Job[SlurmSettings]) -> list[str]:
    settings = job.settings
    chosen = {
        "partition": settings.partition,
        "quotatype": settings.quotatype,
        "qos": settings.qos,
        "account": settings.account,
        "time": settings.time,
        "cpus-per-task": settings.cpus,
        "mem": settings.memory,
        "gres": f"gpu:{job.gpus}" if job.gpus else None,
    }
    return [
        *as_options(chosen),
        *(settings.extra_args or ()),
        # Our options come last, so they win. A requeued job would be an uncounted attempt.
        *("--nodes=1", "--ntasks=1", "--no-requeue", f"--job-name={job.name}", "--chdir=/"),
        *("--open-mode=append", f"--output={_literal(str(job.folder / 'console.out'))}", str(job.script)),
    ]


def read_submission(reply: Reply) -> str:
    """The id stands on a line of its own, perhaps with a cluster's name, and perhaps after a banner."""
    if reply.code:
        lasting = False if _PASSES.search(reply.err) else True if _LASTS.search(reply.err) else None
        raise SubmitError(reply.words, lasting=lasting)
    # The newline is required, since a truncated id could be another job's.
    pattern = r"^(?:Submitted batch job )?([0-9]+)(?:;\S+| on cluster \S+)?[ \t\r]*\n"
    ids = set(re.findall(pattern, reply.out, re.M))
    if len(ids) != 1:
        raise UnknownError(f"the job's id could not be read from {reply.words}")
    return str(ids.pop())


def read_table(reply: Reply) -> list[Entry]:
    lines = reply.out.split("\n")
    heading = next((n for n, line in enumerate(lines) if line.upper().startswith("JOBID|STATE|")), None)
    # Output that does not end with a newline was truncated.
    if reply.code or heading is None or lines[-1]:
        raise UnknownError(reply.words)
    rows = (line.split("|", 3) for line in lines[heading + 1 :])
    # sacct writes "CANCELLED by 1000".
    return [Entry(row[0], row[3], row[1].partition(" ")[0], row[2]) for row in rows if len(row) == 4]


def _literal(path: str) -> str:
    """sbatch expands % in a path, unless the path has a backslash, which sbatch then reads as an escape."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")
