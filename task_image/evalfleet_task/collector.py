"""The state collector: a task's progress, and the thread that reports it."""

import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from evalfleet_api.meta import MAX_MESSAGE_LENGTH
from evalfleet_api.reports import PackedReport
from evalfleet_api.states import MARK, Activity, DatasetState, TaskState
from evalfleet_api.text import printable

Sink = Callable[[str], None]

# A record outgrows what a pipe writes in one piece, so log lines take turns with records.
CONSOLE_LOCK = threading.RLock()

_ENDINGS = ("finish", "failed", "interrupted")


def file_sink(path: Path) -> Sink:
    def write(line: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab+") as file:
            # A line that a full disk tore must not swallow the next.
            torn = file.tell() > 0 and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
            file.write(b"\n" * torn + line.encode() + b"\n")

    return write


def console_sink(line: str) -> None:
    with CONSOLE_LOCK:
        sys.stdout.write(f"{MARK}{line}\n")
        sys.stdout.flush()


@dataclass
class DatasetProgress:
    """Written by the task's own thread, and read by the collector's."""

    name: str
    total: int = 0
    done: int = 0
    phase: Activity = "not start"
    log: str | None = None
    extra: Mapping[str, int] = field(default_factory=dict)
    _began: tuple[float, int] | None = None
    _ended: float | None = None

    def begin(self, phase: Activity) -> None:
        self.phase = phase
        self._began = (time.monotonic(), self.done)

    def end(self, phase: Activity) -> None:
        self.phase = phase
        self._ended = time.monotonic()

    def state(self) -> DatasetState:
        now = self._ended or time.monotonic()
        began, done_before = self._began or (now, self.done)
        elapsed = max(0.0, now - began)
        return DatasetState(
            name=self.name,
            phase=self.phase,
            done=self.done,
            total=self.total,
            rate=round((self.done - done_before) / elapsed, 3) if elapsed > 1e-3 else 0,
            elapsed_seconds=round(elapsed, 1),
            log=self.log,
            extra=dict(self.extra),
        )


class StateCollector:
    """Without a sink it only holds the state, and the task runs just the same."""

    def __init__(self, name: str, sink: Sink | None = None) -> None:
        self.phase: Activity = "not start"
        self.log: str | None = None
        self._name = name
        self._sink = sink
        self._datasets: dict[str, DatasetProgress] = {}
        self._began = time.monotonic()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._report, name="state collector", daemon=True)

    def dataset(self, name: str) -> DatasetProgress:
        return self._datasets.setdefault(name, DatasetProgress(name))

    def start(self) -> None:
        if self._sink:
            self._thread.start()

    def finish(
        self, phase: Activity, *, error: str | None = None, report: PackedReport | None = None
    ) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        self.phase = phase
        for dataset in self._datasets.values():
            if dataset.phase not in (*_ENDINGS, "not start"):
                dataset.end(phase)
        self._emit(error and printable(error)[:MAX_MESSAGE_LENGTH], report)

    def _report(self) -> None:
        while True:
            self._emit()
            # Every second at first and every ten in the end, so that a week's records stay small.
            if self._stop.wait(min(10, max(1, (time.monotonic() - self._began) / 600))):
                return

    def _emit(self, error: str | None = None, report: PackedReport | None = None) -> None:
        if self._sink is None:
            return
        state = TaskState(
            name=self._name,
            pid=os.getpid(),
            phase=self.phase,
            elapsed_seconds=round(time.monotonic() - self._began, 1),
            log=self.log,
            datasets=[dataset.state() for dataset in list(self._datasets.values())],
            error=error,
            report=report,
        )
        try:
            self._sink(state.model_dump_json(exclude_none=True))
        except OSError:
            # Progress is a courtesy, and must not cost the work itself.
            return
