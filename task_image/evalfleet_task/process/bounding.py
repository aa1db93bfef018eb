"""Limits on time and memory for a small program that a library interprets, such as a chat template.

Python handles the timer's signal between its own steps, so one long call into C runs to its end. The
task's stall timeout covers that case.
"""

import resource
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

TIME_LIMIT_SECONDS = 10.0
MEMORY_LIMIT_BYTES = 2**30

_SIZES = Path("/proc/self/statm")


class OverrunError(Exception):
    pass


class _Expired(BaseException):
    """It is no Exception, so that no library catches it and carries on."""


@contextmanager
def bounded() -> Iterator[None]:
    """Raises OverrunError. The limits are process-wide, so they are set only in the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        with _time_limit(), _memory_limit():
            yield
    except _Expired:
        raise OverrunError(f"it takes more than {TIME_LIMIT_SECONDS:g} seconds") from None
    except MemoryError:
        raise OverrunError(f"it takes more than {MEMORY_LIMIT_BYTES // 2**20:,} MiB") from None


@contextmanager
def _time_limit() -> Iterator[None]:
    """Counts CPU time, so that neither a busy machine nor a suspended job uses the limit up."""
    handler = signal.signal(signal.SIGPROF, _expire)
    timer = signal.setitimer(signal.ITIMER_PROF, TIME_LIMIT_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, *timer)
        signal.signal(signal.SIGPROF, handler)


def _expire(*_: object) -> NoReturn:
    raise _Expired


@contextmanager
def _memory_limit() -> Iterator[None]:
    """Adds the limit to the present size of the process, which only Linux reports."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    try:
        most = int(_SIZES.read_bytes().split()[0]) * resource.getpagesize() + MEMORY_LIMIT_BYTES
    except OSError:
        most = None
    if most is None or (before[0] != resource.RLIM_INFINITY and before[0] <= most):
        yield
        return
    resource.setrlimit(resource.RLIMIT_AS, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
