"""A task's log: on the console, and in the experiment, where it outlives the pod or process."""

import logging
import sys
import time
from contextlib import suppress
from contextvars import ContextVar
from itertools import count

from evalfleet_api.text import printable
from evalfleet_store.storage import Appender, Storage
from evalfleet_task.reporting.collector import CONSOLE_LOCK
from evalfleet_task.reporting.secrets import without_proxy_secrets

# The `extra` of a record that may hold a model's text.
NOT_ON_CONSOLE = {"not_on_console": True}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        # Indented, a line of an endpoint's error can never pass for a state record.
        return f"{when} {record.levelname} " + printable(
            without_proxy_secrets(super().format(record))
        ).replace("\n", "\n    ")


class ConsoleLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_Formatter())
        self.addFilter(lambda record: not hasattr(record, "not_on_console"))

    def emit(self, record: logging.LogRecord) -> None:
        with CONSOLE_LOCK, suppress(OSError):
            print(self.format(record), file=sys.stderr, flush=True)


class StoredLog(logging.Handler):
    """Writes to the log of the dataset in hand. Each thread or coroutine may have another in hand."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_Formatter())
        self._files: dict[str | None, Appender] = {}
        self._finished: list[str | None] = []
        self._in_hand: ContextVar[str | None] = ContextVar("log", default=None)

    def open(self, storage: Storage, stem: str) -> str:
        """Go on in `<stem>.out`, or in `<stem>.2.out` and so on: no attempt overwrites another's log."""
        taken = set(storage.files(stem.rpartition("/")[0]))
        for number in count(1):
            path = f"{stem}.out" if number == 1 else f"{stem}.{number}.out"
            if path in taken:
                continue
            try:
                file = storage.appender(path)
            except FileExistsError:
                continue
            self._close(self._finished)
            self._files[path] = file
            self.use(path)
            return path
        raise AssertionError

    def use(self, path: str | None) -> None:
        self._in_hand.set(path)

    def done_with(self, path: str | None) -> None:
        """It stays open until another is opened, since a task's last words need a log."""
        self._finished.append(path)

    def emit(self, record: logging.LogRecord) -> None:
        files = dict(self._files)
        if file := files.get(self._in_hand.get()) or next(reversed(files.values()), None):
            with suppress(OSError):
                file.append(f"{self.format(record)}\n".encode())

    def close(self) -> None:
        self._close(list(self._files))
        super().close()

    def _close(self, paths: list[str | None]) -> None:
        self.acquire()
        try:
            files = [self._files.pop(paths.pop(), None) for _ in range(len(paths))]
        finally:
            self.release()
        # Outside the lock: closing may wait for a thread that logs an outage.
        for file in filter(None, files):
            with suppress(OSError):
                file.close()
