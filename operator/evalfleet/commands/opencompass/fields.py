"""Consumes the fields of a dict one by one, so that the unconverted ones can be listed."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import isfinite
from typing import Any

from evalfleet.commands.opencompass.values import Line, Note, Symbol, Table, Variable
from evalfleet.control.manifest import MAX_DEPTH, MAX_VALUES
from evalfleet_api.text import one_line

UNKNOWN = "only running the file would tell its value, so it is left out"
NOT_HERE = "is a file of OpenCompass that is not here; name its checkout in PYTHONPATH"

_FREE_TEXT = ("env", "extra_envs", "extra_args", "extra_command", "extra_body")
# A name such as HF_TOKEN before its value, or a password in an address.
_KEY = re.compile(
    r"(key|token|secret|password|passwd|authorization|[_-][as]k)(_id)?'?\s*[=:]|--[\w-]*(key|token|password)$"
    r"|://[^/\s:]*:[^/\s]*@",
    re.IGNORECASE,
)


class Fields:
    def __init__(self, table: Table, path: str, notes: list[Note]) -> None:
        self.table = table
        self._path = path
        self._notes = notes
        # None is how OpenCompass leaves a setting out, and `_scope_` only says where a class is registered.
        self._left = {
            key: value
            for key, value in table.values.items()
            if (value is not None or table.is_partial) and key != "_scope_"
        }

    def __contains__(self, key: str) -> bool:
        return key in self._left

    def raw(self, key: str) -> Any:
        return self._left.pop(key, None)

    def take(self, key: str) -> Any:
        """The field as plain data, or None if it is absent or unknown."""
        value = self.raw(key)
        try:
            return _plain(value, [MAX_VALUES])
        except ValueError:
            self.note(
                key, f"it comes from ${value.name}; write it in" if isinstance(value, Variable) else UNKNOWN
            )
            return None

    def take_without_keys(self, key: str) -> Any:
        """Takes a list or a dict of free text, without the entries that seem to hold an API key."""
        value = self.take(key)
        if not isinstance(value, dict | list):
            return value
        entries = value.items() if isinstance(value, dict) else [("", item) for item in value]
        kept = [(name, item) for name, item in entries if not _KEY.search(f"{name}={item}")]
        if len(kept) < len(value):
            # Drop all arguments, since dropping one could leave half of an option and its value.
            kept = [] if key in ("extra_args", "extra_command") else kept
            self.note(key, "what looks like a key is left out, since a manifest holds none; use a variable")
        return dict(kept) if isinstance(value, dict) else [item for _, item in kept]

    def take_all(self, names: Mapping[str, str]) -> dict[str, Any]:
        """Takes the fields that `names` maps from OpenCompass's names to evalfleet's."""
        return given(
            **{
                ours: self.take_without_keys(theirs) if theirs in _FREE_TEXT else self.take(theirs)
                for theirs, ours in names.items()
            }
        )

    def kind(self, key: str = "type") -> str | None:
        value = self.raw(key)
        if isinstance(value, Symbol | str):
            return (value if isinstance(value, str) else value.name).rpartition(".")[2]
        if value is not None:
            self.note(key, UNKNOWN)
        return None

    def pass_over(self, key: str, *usual: object) -> None:
        """Drops a setting silently if it asks for what evalfleet does anyway."""
        if any(self._left.get(key) is value or self._left.get(key) == value for value in usual):
            self._left.pop(key, None)

    @contextmanager
    def inner(self, key: str) -> Iterator["Fields"]:
        """The fields of a nested dict, which are empty if it is absent."""
        value = self.raw(key)
        if value is not None and not isinstance(value, Table):
            self.note(key, UNKNOWN)
        table = value if isinstance(value, Table) else Table(self._line(key))
        with taking(table, self._name(key), self._notes) as fields:
            yield fields

    def note(self, key: str | None, words: str) -> None:
        self._notes.append(Note(self._line(key), f"{self._name(key)}: {words}"))

    def give_up(self, words: str) -> None:
        """Leaves the whole dict out, with one note."""
        self.note(None, words)
        self._left.clear()

    def list_the_rest(self) -> None:
        for key, value in self._left.items():
            if not (isinstance(value, Table) and value.is_partial):
                self.note(key, "it is not carried over")
            elif value.values:
                Fields(value, self._name(key), self._notes).list_the_rest()

    def _line(self, key: str | None) -> Line:
        return self.table.lines.get(key, self.table.line)

    def _name(self, key: object) -> str:
        return self._path if key is None else one_line(f"{self._path}.{key}".lstrip("."), 200)


@contextmanager
def taking(table: Table, path: str, notes: list[Note]) -> Iterator[Fields]:
    fields = Fields(table, path, notes)
    yield fields
    fields.list_the_rest()


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, {}, [])}


def _plain(value: Any, room: list[int], depth: int = 0) -> Any:
    room[0] -= 1
    if room[0] < 0 or depth > MAX_DEPTH:
        raise ValueError
    if isinstance(value, Table) and not value.is_partial:
        return {str(key): _plain(item, room, depth + 1) for key, item in value.values.items()}
    if isinstance(value, list):
        return [_plain(item, room, depth + 1) for item in value]
    if not isinstance(value, str | int | float | None) or (isinstance(value, float) and not isfinite(value)):
        raise ValueError
    return value
