"""What a configuration's names can hold, beside Python's own scalars and lists."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Line(NamedTuple):
    file: str
    number: int


class Note(NamedTuple):
    """Something that was not carried over as it stood. It quotes no value, which may be a key."""

    line: Line
    words: str

    def __str__(self) -> str:
        return f"{self.line.file}:{self.line.number}: {self.words}"


@dataclass(frozen=True)
class Symbol:
    """A class, a function or a module, by its dotted name."""

    name: str

    @property
    def last(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class Variable:
    """What the environment has under this name."""

    name: str
    fallback: str | None = None


@dataclass(frozen=True)
class Unknown:
    """Only running the file would tell."""

    line: Line


class Table:
    """A dict that knows the line of each key."""

    def __init__(self, line: Line, *, is_partial: bool = False, module: str | None = None) -> None:
        self.line = line
        self.values: dict[Any, Any] = {}
        self.lines: dict[Any, Line] = {}
        # It is of a file that OpenCompass bundles, so only what was changed in it is known.
        self.is_partial = is_partial
        # That file, for a whole model or dataset. It stands for all that the file's list holds.
        self.module = module
        # Where a part of that list was chosen.
        self.picked_at: Line | None = None

    def put(self, key: Any, value: Any, line: Line) -> None:
        self.values[key], self.lines[key] = value, line

    def update(self, other: "Table") -> None:
        self.values |= other.values
        self.lines |= other.lines
        if other.is_partial:
            self.is_partial, self.module = True, other.module
