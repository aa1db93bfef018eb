"""The types of a configuration's values, besides Python's own scalars and lists."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Line(NamedTuple):
    file: str
    number: int


class Note(NamedTuple):
    """Reports something that was not converted as written. It quotes no value, which could be a secret."""

    line: Line
    words: str

    def __str__(self) -> str:
        return f"{self.line.file}:{self.line.number}: {self.words}"


@dataclass(frozen=True)
class Symbol:
    """A class, a function or a module, by its dotted name."""

    name: str


@dataclass(frozen=True)
class Variable:
    """The value of an environment variable."""

    name: str
    fallback: str | None = None


@dataclass(frozen=True)
class Unknown:
    """A value that can be known only by running the file."""

    line: Line


class Table:
    """A dict that knows the line of each key."""

    def __init__(self, line: Line, *, is_partial: bool = False, module: str | None = None) -> None:
        self.line = line
        self.values: dict[Any, Any] = {}
        self.lines: dict[Any, Line] = {}
        # The dict comes from a file that OpenCompass bundles, so only the changes to it are known.
        self.is_partial = is_partial
        # The bundled file, if this dict stands for all the models or datasets in it.
        self.module = module
        # The line at which a part of the bundled list was selected.
        self.picked_at: Line | None = None

    def put(self, key: Any, value: Any, line: Line) -> None:
        self.values[key], self.lines[key] = value, line

    def update(self, other: "Table") -> None:
        self.values |= other.values
        self.lines |= other.lines
        if other.is_partial:
            self.is_partial, self.module = True, other.module
