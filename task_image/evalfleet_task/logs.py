"""A task's log: on the console, and in the experiment, where it outlives the pod or process."""

import logging
import sys
import time
from contextlib import suppress
from itertools import count

from evalfleet_api.text import printable
from evalfleet_task.collector import CONSOLE_LOCK
from evalfleet_task.store.storage import Appender, Storage


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        # Indented, a line of an endpoint's error can never pass for a state record.
        return f"{when} {record.levelname} " + printable(super().format(record)).replace("\n", "\n    ")


class ConsoleLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_Formatter())

    def emit(self, record: logging.LogRecord) -> None:
        with CONSOLE_LOCK, suppress(OSError):
            print(self.format(record), file=sys.stderr, flush=True)


class StoredLog(logging.Handler):
    """Writes to the log of the dataset in hand."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_Formatter())
        self._file: Appender | None = None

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
            self._switch(file)
            return path
        raise AssertionError

    def emit(self, record: logging.LogRecord) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._file.append(f"{self.format(record)}\n".encode())

    def close(self) -> None:
        self._switch(None)
        super().close()

    def _switch(self, file: Appender | None) -> None:
        self.acquire()
        try:
            previous, self._file = self._file, file
        finally:
            self.release()
        if previous is not None:
            with suppress(OSError):
                previous.close()
