"""Reads JSON Lines and JSON: a list of objects, an object around such a list, or a series of objects."""

import json
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import closing
from typing import Any

from evalfleet_api.text import listing, quote
from evalfleet_task.datasets.formats.sources import Source
from evalfleet_task.templating.rows import (
    CellError,
    Row,
    Rows,
    first_repeated,
    fold,
    json_problem,
    parse_json,
    parse_json_at,
)

MAX_JSON_LENGTH = 256_000_000

_SUCH_AS = 'such as {"question": "...", "answer": "..."}'
_ONE_OBJECT_A_LINE = f"write one object on each line, {_SUCH_AS}, or a list of them in a .json file"
_A_LIST = f"write a list of objects {_SUCH_AS}"
# Concatenated files keep their byte-order marks.
_SPACE = re.compile(r"[\s\ufeff]*")
_PUNCTUATION = re.compile(r"[\s,:]*")
# This decoder only finds where values end, and accepts integers of any length.
_SCANNER = json.JSONDecoder(parse_int=str)


def read_json_lines(source: Source, _wanted: Set[str]) -> Rows:
    with closing(source.lines()) as lines:
        for number, line in enumerate(lines, 1):
            source.check(line, number)
            text = line.lstrip("\ufeff").strip()
            if not text:
                continue
            try:
                cells = parse_json(text)
            except CellError as error:
                raise source.refusal(f"{error}; {_ONE_OBJECT_A_LINE}", number) from None
            if not isinstance(cells, dict):
                raise source.refusal(f"the line is not a JSON object; {_ONE_OBJECT_A_LINE}", number)
            yield Row(cells.items(), source.origin(number))


def read_json(source: Source, wanted: Set[str]) -> Rows:
    text = source.text(MAX_JSON_LENGTH, "save it as JSON Lines, with the ending .jsonl")
    starts: Iterable[int]
    starts = documents = list(_documents(source, text))
    if len(documents) == 1 and (list_start := _list_of_rows(source, text, documents[0], wanted)) is not None:
        starts = (start for start, _ in _values_in(text, list_start))
    line, counted, previous = 1, 0, 0
    for number, start in enumerate(starts, 1):
        line, counted = line + text.count("\n", counted, start), start
        # A program often writes the whole list on one line.
        origin = source.origin(line) + (f", row {number}" if line == previous else "")
        previous = line
        try:
            cells = parse_json_at(text, start)
        except CellError as error:
            raise source.refusal(f"in row {number}, {error}; {_A_LIST}", line) from None
        if not isinstance(cells, dict):
            raise source.refusal(f"row {number} is not a JSON object; {_A_LIST}", line)
        yield Row(cells.items(), origin)


def _documents(source: Source, text: str) -> Iterator[int]:
    """Where each outermost value starts."""
    position = 0
    while (position := _after(_SPACE, text, position)) < len(text):
        yield position
        try:
            position = _SCANNER.raw_decode(text, position)[1]
        except json.JSONDecodeError as error:
            problem = json_problem(error, error.colno)
            raise source.refusal(f"{problem}; {_A_LIST}", error.lineno) from None
        except RecursionError:
            raise source.refusal(f"the JSON is nested too deeply; {_A_LIST}") from None


def _values_in(text: str, start: int) -> Iterator[tuple[int, Any]]:
    """The position and value of each item of a valid list, or of each key and value of an object."""
    position = start + 1
    while text[position := _after(_PUNCTUATION, text, position)] not in "]}":
        value, end = _SCANNER.raw_decode(text, position)
        yield position, value
        position = end


def _list_of_rows(source: Source, text: str, start: int, wanted: Set[str]) -> int | None:
    """The position of the list of rows, or None if the file's only value is itself a row."""
    if text[start] != "{":
        return start if text[start] == "[" else None
    parts = list(_values_in(text, start))
    keys = [key for _, key in parts[::2]]
    if repeated := first_repeated(keys):
        raise source.refusal(f"the key {quote(repeated)} appears twice; keep one")
    members: dict[str, tuple[int, Any]] = dict(zip(keys, parts[1::2], strict=True))
    lists = {
        key: value
        for key, (_, value) in members.items()
        if isinstance(value, list) and any(isinstance(item, dict) for item in value)
    }
    names = {fold(name) for name in wanted}

    def matches(row: object) -> int:
        return len(names.intersection(map(fold, row))) if isinstance(row, dict) else 0

    outer, inner = matches(members), max((matches(rows[0]) for rows in lists.values()), default=0)
    if not lists and members and all(isinstance(value, list | dict) for _, value in members.values()):
        raise source.refusal(
            f"the object holds no list of rows, only {listing(keys)}; {_A_LIST}, "
            'as pandas does with to_json(orient="records")'
        )
    if not lists or outer > inner:
        return None
    if len(lists) > 1 or outer == inner > 0:
        where = listing(lists) if len(lists) > 1 else f"{listing(lists)} or the object around it"
        raise source.refusal(f"the rows could be in any of {where}; save one list as a file of its own")
    return members[next(iter(lists))][0]


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
