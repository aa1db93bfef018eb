"""Runs math-verify in a subprocess, which the kernel stops if an answer costs too much.

math-verify's own time limit is a signal handler. That works only in the main thread, and cannot interrupt a
long multiplication: parsing 1E999999999 never returns.
"""

import json
import os
import signal
import subprocess
import sys
import weakref
from contextlib import suppress
from typing import Literal, cast

Verdict = Literal["equal", "different", "unreadable", "too costly"]

# The limit for one comparison is CPU time, so that a busy machine gives the same grades.
TIME_LIMIT_SECONDS = 10.0
MEMORY_LIMIT_BYTES = 2**30

# The timer's signal, and those with which native code dies when it is out of stack or memory.
_OWN_DOING = (-signal.SIGPROF, -signal.SIGSEGV, -signal.SIGABRT)
# The worker parses a model's text, so it gets none of the task's secrets.
_PASSED_ON = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME", "LD_LIBRARY_PATH")


class Worker:
    """The process starts on first use. Not thread-safe."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def compare(self, gold: str, answer: str) -> Verdict:
        process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps([gold, answer]).encode() + b"\n")
            process.stdin.flush()
        if line := process.stdout.readline():
            return cast(Verdict, json.loads(line))
        status = process.wait()
        self.close()
        if status not in _OWN_DOING:
            # Something else killed the worker, which says nothing about the answer.
            raise RuntimeError(f"the process that compares mathematical answers ended with status {status}")
        return "too costly"

    def close(self) -> None:
        if self._process is not None:
            self._process = None
            self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        limits = [str(TIME_LIMIT_SECONDS), str(MEMORY_LIMIT_BYTES)]
        variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.algebra", *limits],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # SymPy's results can depend on the order of a set.
            env=variables | {"PYTHONHASHSEED": "0"},
        )
        # If `close` is never called, the worker ends with this object or with this process.
        self._stop = weakref.finalize(self, _end, self._process)
        return self._process


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()
