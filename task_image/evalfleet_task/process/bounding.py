"""Limits on time and memory for a small program that a library interprets, such as a chat template.

Python handles the timer's signal between its own steps, so one long call into C runs to its end. The
task's stall timeout covers that case.
"""

import resource
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

TIME_LIMIT_SECONDS = 10.0
MEMORY_LIMIT_BYTES = 2**30

T = TypeVar("T")

_SIZES = Path("/proc/self/statm")


class OverrunError(Exception):
    pass


class _Expired(BaseException):
    """It is no Exception, so that no library catches it and carries on."""


def bounded(call: Callable[[], T]) -> T:
    """Raises OverrunError. The limits are process-wide, so they are set only in the main thread.

    It is no context manager, since the timer could fire as one exits, and leave the limits in force.
    """
    if threading.current_thread() is not threading.main_thread():
        return call()
    memory = resource.getrlimit(resource.RLIMIT_AS)
    handler, timer = signal.signal(signal.SIGPROF, _expire), signal.getitimer(signal.ITIMER_PROF)
    try:
        try:
            # CPU time, so that neither a busy machine nor a suspended job uses the limit up.
            signal.setitimer(signal.ITIMER_PROF, TIME_LIMIT_SECONDS)
            _limit_memory(*memory)
            return call()
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except _Expired:
        ran_long = True
    except MemoryError:
        ran_long = False
    finally:
        resource.setrlimit(resource.RLIMIT_AS, memory)
        signal.signal(signal.SIGPROF, handler)
        signal.setitimer(signal.ITIMER_PROF, *timer)
    limit = f"{TIME_LIMIT_SECONDS:g} seconds" if ran_long else f"{MEMORY_LIMIT_BYTES // 2**20:,} MiB"
    raise OverrunError(f"it takes more than {limit}")


def _expire(*_: object) -> NoReturn:
    raise _Expired


def _limit_memory(soft: int, hard: int) -> None:
    """Adds the limit to the present size of the process, which only Linux reports."""
    with suppress(OSError):
        most = int(_SIZES.read_bytes().split()[0]) * resource.getpagesize() + MEMORY_LIMIT_BYTES
        if soft == resource.RLIM_INFINITY or most < soft:
            resource.setrlimit(resource.RLIMIT_AS, (most, hard))
