"""A task's log, written to the console and to the experiment, where it outlives the pod or process."""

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
        # Continuation lines are indented, so that an endpoint's error cannot imitate a state record.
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
    """Writes to the current dataset's log. Each thread or coroutine has its own current dataset."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_Formatter())
        self._files: dict[str | None, Appender] = {}
        self._finished: list[str | None] = []
        self._current: ContextVar[str | None] = ContextVar("log", default=None)

    def open(self, storage: Storage, stem: str) -> str:
        """Continues in `<stem>.out`, or `<stem>.2.out` and so on, so that no attempt overwrites a log."""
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
        self._current.set(path)

    def done_with(self, path: str | None) -> None:
        """The log stays open until another is opened, so that the task's last messages are stored."""
        self._finished.append(path)

    def emit(self, record: logging.LogRecord) -> None:
        files = dict(self._files)
        if file := files.get(self._current.get()) or next(reversed(files.values()), None):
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
        # Close outside the lock, because closing may wait for a thread that is logging an outage.
        for file in filter(None, files):
            with suppress(OSError):
                file.close()
