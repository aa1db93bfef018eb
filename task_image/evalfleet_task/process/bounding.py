"""Bounds on a small program that a library interprets for us, such as a chat template or a pattern."""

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
    """No library takes it for a failure of its own, and goes on."""


@contextmanager
def bounded() -> Iterator[None]:
    """Raises OverrunError. The limits are the process's, so only its main thread sets them."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        with _little_time(), _little_memory():
            yield
    except _Expired:
        raise OverrunError(f"it takes more than {TIME_LIMIT_SECONDS:g} seconds") from None
    except MemoryError:
        raise OverrunError(f"it takes more than {MEMORY_LIMIT_BYTES // 2**20:,} MiB") from None


@contextmanager
def _little_time() -> Iterator[None]:
    """Of the processor, so that neither a busy machine nor a suspended job runs out of it."""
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
def _little_memory() -> Iterator[None]:
    """Beyond what the process has. Only Linux says how much that is."""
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
