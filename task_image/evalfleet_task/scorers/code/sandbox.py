"""The sandbox, which runs each program in a supervisor process of its own."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from select import POLLIN, poll

from evalfleet_task.scorers.code.supervisor import linux
from evalfleet_task.scorers.code.supervisor.job import CLOCK_FACTOR, MIB, Job, Verdict
from evalfleet_task.scorers.code.supervisor.usage import remove_folder

# What a program can do if each protection is missing.
PROTECTIONS = {
    "files": "read and change this user's files",
    "secrets": "read the environment of this user's other processes",
    "network": "use the network",
    "sockets": "reach local services through their sockets",
    "signals": "signal this user's other processes",
    "processes": "start processes faster than they are counted",
    "memory": "use any amount of memory",
}

_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); from supervisor.main import main; del sys.path[0]; main()"
)
_ENVIRONMENT = {
    "PATH": os.defpath,
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "TZ": "UTC",
    # Without these, the address space in use depends on the number of cores.
    "MALLOC_ARENA_MAX": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
# Some installations of Python do not start without these variables.
_PASSED_ON = ("LD_LIBRARY_PATH", "PYTHONHOME")
_SPARE_SECONDS = 300
_CLEARING_SECONDS = 5


class SandboxError(Exception):
    """The sandbox failed, which says nothing about the program."""


@dataclass
class Sandbox:
    seconds: float
    memory_mib: int
    # Mechanisms to switch off, to imitate a system that lacks them.
    without: Collection[str] = ()
    # Set by `prove`. No later program runs with fewer protections.
    protections: Collection[str] = ()
    # Setting this event aborts the programs that other threads are running.
    closed: threading.Event = field(default_factory=threading.Event)

    def prove(self) -> None:
        """Raises SandboxError unless a right program passes and a wrong one fails."""
        program = ["import datetime, decimal, hashlib, tempfile, zlib\ntempfile.TemporaryFile()\none = 1"]
        for tests, expected in (("assert one == 1", "passed"), ("assert one == 2", "failed")):
            verdict, self.protections = self._ask(program, tests)
            if verdict.status != expected:
                words = f"{verdict.status} ({verdict.error})" if verdict.error else verdict.status
                raise SandboxError(f"a trivial program that should have {expected} got the status {words}")
        if linux.IS_LINUX and "secrets" not in self.protections:
            linux.hide_this_process()

    def run(self, pieces: Sequence[str], tests: str) -> Verdict:
        verdict, _ = self._ask(pieces, tests)
        # A kill may have come from outside, so it counts only if it happens again.
        return self._ask(pieces, tests)[0] if verdict.status == "killed" else verdict

    def _ask(self, pieces: Sequence[str], tests: str) -> tuple[Verdict, list[str]]:
        try:
            job = Job(
                pieces=list(pieces),
                tests=tests,
                seconds=self.seconds,
                memory=self.memory_mib * MIB,
                folder=str(Path(tempfile.gettempdir(), f"evalfleet-code-{secrets.token_hex(8)}")),
                libraries=_libraries(),
                required=list(self.protections),
                without=list(self.without),
            )
            said = _run_supervisor(job, self.closed)
        except OSError as error:
            raise SandboxError(f"the sandbox for code cannot start: {error}") from error
        last = said.strip().rpartition("\n")[2]
        try:
            reply = json.loads(last)
            return Verdict(*reply["verdict"]), reply["protections"]
        except (ValueError, TypeError, KeyError):
            raise SandboxError(f"the sandbox for code failed: {last or 'its process was killed'}") from None


def _run_supervisor(job: Job, closed: threading.Event) -> str:
    environment = _ENVIRONMENT | {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    supervisor = subprocess.Popen(
        [sys.executable, "-s", "-P", "-c", _START, str(Path(__file__).parent)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment | {"HOME": job.folder, "TMPDIR": job.folder},
        cwd="/",
        # The supervisor must outlive a signal to the task's process group, so that it can clean up.
        start_new_session=True,
    )
    assert supervisor.stdin is not None
    assert supervisor.stdout is not None
    try:
        with suppress(BrokenPipeError):
            supervisor.stdin.write(json.dumps(job._asdict()).encode() + b"\n")
            supervisor.stdin.flush()
        return _read_to_end(
            supervisor.stdout.fileno(), _SPARE_SECONDS + 10 * CLOCK_FACTOR * job.seconds, closed
        )
    finally:
        with suppress(BrokenPipeError):
            supervisor.stdin.close()
        try:
            supervisor.wait(_CLEARING_SECONDS)
        except subprocess.TimeoutExpired:
            supervisor.kill()
            supervisor.wait()
        supervisor.stdout.close()
        remove_folder(job.folder)


def _read_to_end(pipe: int, seconds: float, closed: threading.Event) -> str:
    deadline, said, waiting = time.monotonic() + seconds, b"", poll()
    waiting.register(pipe, POLLIN)
    while not closed.is_set():
        if waiting.poll(200):
            if not (more := os.read(pipe, 2**16)):
                return said.decode(errors="replace")
            said += more
        elif time.monotonic() > deadline:
            raise SandboxError(
                f"the sandbox for code gave no verdict in {seconds:.0f} s; is the machine stuck?"
            )
    raise SandboxError("the task is ending")


@cache
def _libraries() -> list[str]:
    """The shared libraries loaded in this process. A cluster's own Python may keep zlib anywhere."""
    with suppress(OSError):
        mapped = Path("/proc/self/maps").read_text(errors="replace")
        paths = set(re.findall(r" (/.*/lib[^/\n]*\.so[.\d]*)$", mapped, re.MULTILINE))
        return sorted(path for path in paths if "/site-packages/" not in path)
    return []
