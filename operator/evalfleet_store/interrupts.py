"""Stops a task promptly on a signal, without losing an answer that has already arrived."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from evalfleet_api.errors import TaskExit

_GRACE_SECONDS = 10

_deferring = False
_requested_at: float | None = None


class Interrupted(SystemExit):
    """It is a SystemExit, because asyncio and `except Exception` both let that through."""


def stop_on_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _on_signal)


def ignore_signals() -> None:
    """Lets a task whose outcome is decided write its last record."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)


def stop_when_stdin_closes() -> None:
    """The launcher holds the other end of the pipe, which closes even if it is killed outright."""

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            pass
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os._exit(TaskExit.INTERRUPTED)

    threading.Thread(target=watch, name="launcher watch", daemon=True).start()


def stopping_for() -> float:
    """The seconds since the task was asked to stop, or 0."""
    return 0 if _requested_at is None else time.monotonic() - _requested_at


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Defers signals to the end of the block, unless it raises. Main thread only, and never nested."""
    global _deferring
    already = _requested_at
    _deferring = True
    try:
        yield
    finally:
        _deferring = False
    if _requested_at is not None and already is None:
        raise Interrupted(TaskExit.INTERRUPTED)


def _on_signal(*_: object) -> None:
    global _requested_at
    _requested_at = _requested_at or time.monotonic()
    if not _deferring:
        raise Interrupted(TaskExit.INTERRUPTED)
