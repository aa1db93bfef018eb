"""The Local runner: each attempt is a process on this machine."""

import asyncio
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalfleet.runners.base import KILLED, Attempt, Ended, NotNowError, Observation, Output, Pace, Running
from evalfleet_api.errors import PermanentError
from evalfleet_api.evaltask import EvalTask
from evalfleet_api.stages import RunnerType
from evalfleet_api.states import MAX_RECORD_BYTES, last_log_line, last_state
from evalfleet_api.work import task_command

_GRACE_SECONDS = 15
_SHORT_TAIL_BYTES = 8192


@dataclass
class _Child:
    process: asyncio.subprocess.Process
    gpus: list[str]
    watcher: asyncio.Task[None] = field(init=False)
    stopper: asyncio.Task[None] | None = None


class LocalRunner:
    type: RunnerType = "Local"
    pace = Pace(interval_seconds=0.5, reads_per_second=200)

    def __init__(
        self,
        *,
        root: Path,
        scratch: Path,
        gpus: Sequence[str],
        on_exit: Callable[[EvalTask], None],
        dry_run: bool = False,
        echo: Callable[[str], None] | None = None,
    ) -> None:
        """Relative paths start at `root`. Each attempt gets a folder in `scratch`, for its own files.

        `echo` gets each line that an attempt prints.
        """
        self._echo = echo
        self._root = root
        self._scratch = scratch
        self._gpus = list(gpus)
        self._claimed: set[str] = set()
        self._on_exit = on_exit
        self._dry_run = dry_run
        self._children: dict[str, _Child] = {}

    async def submit(self, attempt: Attempt, *, company: int) -> Running:
        # On a machine with no GPU at all, a model runs on the CPU.
        wanted = attempt.task.spec.gpus if self._gpus else 0
        gpus = self._free()[:wanted]
        if len(gpus) < wanted:
            raise NotNowError("this machine's GPUs are in use")
        self._claimed.update(gpus)
        try:
            child = _Child(await self._spawn(attempt, gpus, company), gpus)
        except OSError as error:
            self._claimed.difference_update(gpus)
            raise PermanentError(f"the task could not be started: {error}") from error
        child.watcher = asyncio.create_task(self._watch(attempt, child))
        self._children[attempt.name] = child
        return Running(str(child.process.pid), len(gpus))

    async def poll(self, attempts: Sequence[Attempt]) -> dict[str, Observation]:
        children = ((attempt.name, self._children.get(attempt.name)) for attempt in attempts)
        return {name: self._blame_the_disk(_observe(child)) for name, child in children if child}

    async def read(self, attempt: Attempt, *, ended: bool) -> Output:
        folder = self._scratch / attempt.name
        states = folder / "state.jsonl"
        recent = None if ended else last_state(_tail(states, _SHORT_TAIL_BYTES))
        state = recent or last_state(_tail(states, 2 * MAX_RECORD_BYTES))
        return Output(
            state, last_log_line(_tail(folder / "console.out", _SHORT_TAIL_BYTES)) if ended else None
        )

    async def cancel(self, attempt: Attempt) -> None:
        if child := self._children.get(attempt.name):
            # One that hangs takes its whole grace period, which the other tasks must not wait for.
            child.stopper = child.stopper or asyncio.create_task(_stop(child))

    async def close(self) -> None:
        """Stops every attempt, and returns when none is left."""
        await asyncio.gather(*map(_stop, self._children.values()))

    def free_gpus(self) -> int | None:
        return len(self._free()) if self._gpus else None

    def _blame_the_disk(self, seen: Observation) -> Observation:
        """On a full disk, a task cannot even write why it failed."""
        with suppress(OSError):
            if isinstance(seen, Ended) and not seen.cause and shutil.disk_usage(self._scratch).free < 2**16:
                return replace(seen, cause="the disk is full; free some space, then continue the experiment")
        return seen

    def _free(self) -> list[str]:
        return [gpu for gpu in self._gpus if gpu not in self._claimed]

    async def _spawn(self, attempt: Attempt, gpus: Sequence[str], company: int) -> asyncio.subprocess.Process:
        folder = self._scratch / attempt.name
        folder.mkdir(parents=True, exist_ok=True)
        file = attempt.file(str(self._root), dry_run=self._dry_run)
        (folder / "task.json").write_text(file.model_dump_json(exclude_none=True, indent=2), encoding="utf-8")
        # Threads that outnumber the cores spin on each other, and slow every worker several times over.
        threads = {"OMP_NUM_THREADS": str(max(1, _cores() // company))} if company > 1 else {}
        with (folder / "console.out").open("ab") as console:
            return await asyncio.create_subprocess_exec(
                *task_command(str(folder / "task.json"), state_file=str(folder / "state.jsonl")),
                "--stop-with-stdin",
                stdin=subprocess.PIPE,
                stdout=console,
                stderr=subprocess.STDOUT,
                env=threads | dict(os.environ) | {"CUDA_VISIBLE_DEVICES": ",".join(gpus)},
                # Ctrl-C then reaches the launcher alone, which stops its tasks in order.
                start_new_session=True,
            )

    async def _watch(self, attempt: Attempt, child: _Child) -> None:
        if self._echo:
            await _echo_lines(self._scratch / attempt.name / "console.out", child.process, self._echo)
        await child.process.wait()
        # Whatever the task started goes with it, before its GPUs are given to another.
        _signal(child, signal.SIGKILL)
        if child.process.stdin:
            child.process.stdin.close()
        self._claimed.difference_update(child.gpus)
        self._on_exit(attempt.task)


def _observe(child: _Child) -> Observation:
    pid, code = str(child.process.pid), child.process.returncode
    if code is None or not child.watcher.done():
        return Running(pid, len(child.gpus))
    if code >= 0:
        return Ended(code, process=pid)
    if -code in (signal.SIGTERM, signal.SIGINT):
        return Ended(None, "it was asked to stop", disrupted=True, process=pid)
    cause = KILLED if -code == signal.SIGKILL else f"it died of a signal ({signal.strsignal(-code)})"
    return Ended(128 - code, cause, process=pid)


async def _stop(child: _Child) -> None:
    if child.watcher.done():
        return
    _signal(child, signal.SIGTERM)
    _signal(child, signal.SIGCONT)
    if not (await asyncio.wait([child.watcher], timeout=_GRACE_SECONDS))[0]:
        _signal(child, signal.SIGKILL)
        await child.watcher


async def _echo_lines(path: Path, process: asyncio.subprocess.Process, echo: Callable[[str], None]) -> None:
    with suppress(OSError), path.open("rb") as file:
        unfinished, over = b"", False
        while not over:
            await asyncio.sleep(0.05)
            over = process.returncode is not None
            *lines, unfinished = (unfinished + file.read()).split(b"\n")
            for line in [*lines, unfinished] if over and unfinished else lines:
                echo(line.decode(errors="replace"))


def _signal(child: _Child, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.process.pid, number)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _tail(path: Path, size: int) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return file.read(size).decode(errors="replace")
    except OSError:
        return ""
