"""A bridge's own machine as a scheduler: each job is a process that outlives the bridge.

A job holds a file lock while it lives. Unlike a process id, the lock cannot be reused by another process.
"""

import fcntl
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from evalfleet.control.schedulers.base import Job, JobReport, Scheduler, SubmitError, UnknownError
from evalfleet.control.schedulers.commands import CommandLine
from evalfleet_api.schedulers import LocalSettings

POLL_SECONDS = 1
COMMANDS: dict[str, list[str]] = {}

_LOCK = "pid"
# The job writes its own pid, since the bridge may die just after starting it. When the script ends, every
# process that the task left behind is killed.
_LAUNCH = 'echo $$ >&"$2"; trap : TERM; bash "$1"; kill -KILL 0'


class Detached(Scheduler[LocalSettings]):
    def __init__(self, commands: CommandLine) -> None:
        self._children: list[subprocess.Popen[bytes]] = []

    def check(self, settings: LocalSettings, gpus: int) -> None:
        """The GPU pool makes the only check that a local job needs."""

    async def submit(self, job: Job[LocalSettings]) -> str:
        try:
            with (job.folder / _LOCK).open("wb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                child = subprocess.Popen(
                    ["bash", "-c", _LAUNCH, job.name, job.script, str(lock.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
        except OSError as error:
            raise SubmitError(f"the task could not be started: {error}", lasting=None) from error
        self._children.append(child)
        return str(child.pid)

    async def find(self, job: Job[LocalSettings]) -> str | None:
        try:
            pid = (job.folder / _LOCK).read_text().strip()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UnknownError(str(error)) from error
        return pid if pid.isdecimal() else None

    async def poll(self, jobs: Sequence[Job[LocalSettings]]) -> dict[str, JobReport | UnknownError]:
        self._children = [child for child in self._children if child.poll() is None]
        return {job.name: _report(job) for job in jobs}

    async def cancel(self, jobs: Sequence[Job[LocalSettings]]) -> None:
        for job in jobs:
            if job.id and _report(job) == JobReport("running"):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(int(job.id), signal.SIGTERM)
                    os.killpg(int(job.id), signal.SIGCONT)


def _report(job: Job[LocalSettings]) -> JobReport | UnknownError:
    try:
        with (job.folder / _LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return JobReport("running")
    except FileNotFoundError:
        return JobReport("absent")
    except OSError as error:
        return UnknownError(str(error))
    # If the job wrote an exit code, that overrides this state.
    return JobReport("failed")
