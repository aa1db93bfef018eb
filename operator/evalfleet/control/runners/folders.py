"""An attempt's folder, for the runners that share a file system with their tasks."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evalfleet.control.runners.base import Output
from evalfleet_api.states import MAX_RECORD_BYTES, last_log_line, last_state
from evalfleet_api.work import TaskFile, task_command

_SHORT_TAIL_BYTES = 8192


@dataclass(frozen=True)
class AttemptFolder:
    path: Path

    @property
    def console(self) -> Path:
        return self.path / "console.out"

    @property
    def states(self) -> Path:
        return self.path / "state.jsonl"

    def prepare(self, file: TaskFile) -> list[str]:
        """Writes the task file, and returns the command that runs it."""
        self.path.mkdir(parents=True, exist_ok=True)
        task = self.path / "task.json"
        task.write_text(file.model_dump_json(exclude_none=True, indent=2), encoding="utf-8")
        return task_command(str(task), state_file=str(self.states))

    def read(self, *, ended: bool) -> Output:
        try:
            recent = None if ended else last_state(_tail(self.states, _SHORT_TAIL_BYTES))
            state = recent or last_state(_tail(self.states, 2 * MAX_RECORD_BYTES))
            wants_line = ended or state is None
            return Output(
                state, last_log_line(_tail(self.console, _SHORT_TAIL_BYTES)) if wants_line else None
            )
        except OSError as error:
            return Output(last_line=f"its files cannot be read: {error}", readable=False)


class ConsoleTail:
    """Passes each new line of an attempt's console file to a callback."""

    def __init__(self, folder: AttemptFolder, say: Callable[[str], None]) -> None:
        self._path = folder.console
        self._say = say
        self._position = 0

    def catch_up(self, *, ended: bool) -> None:
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(self._position)
            for line in file:
                if not (ended or line.endswith(b"\n")):
                    return
                self._position += len(line)
                self._say(line.decode(errors="replace").rstrip("\r\n"))


def _tail(path: Path, size: int) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return file.read(size).decode(errors="replace")
    except FileNotFoundError:
        return ""
