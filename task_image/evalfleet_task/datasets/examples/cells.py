"""A row's cells as plain JSON values, for its line of results and for a program."""

import math
from contextlib import suppress
from typing import Any

from evalfleet_api.text import quote
from evalfleet_task.templating.rows import CellError, Row, Unreadable, is_unicode, refusal

# A result row leaves out a cell with more characters, unless a program needs it.
MAX_KEPT_LENGTH = 10_000
# JSON readers refuse what is nested much deeper.
MAX_DEPTH = 64


def kept_cells(row: Row) -> dict[str, Any]:
    """Without those that are very large or have no JSON value."""
    cells = {}
    for name, cell in row.items():
        if type(cell) is str and cell.isascii() and name.isascii():
            if len(cell) <= MAX_KEPT_LENGTH:
                cells[name] = cell
        elif _length(cell) <= MAX_KEPT_LENGTH:
            with suppress(CellError):
                cells[_plain(name)] = _plain(cell)
    return cells


def all_cells(row: Row) -> dict[str, Any]:
    cells = {}
    for name, cell in row.items():
        try:
            cells[_plain(name)] = _plain(cell)
        except CellError as error:
            problem = f"it gets the whole row, but the column {quote(name)} cannot be given: {error}"
            raise refusal(row.origin, "program", f"{problem}, or remove the column") from None
    return cells


def _length(cell: object) -> int:
    """About that of its JSON. Counting stops at the limit."""
    length, waiting = 0, [cell]
    while waiting and length <= MAX_KEPT_LENGTH:
        value = waiting.pop()
        length += len(value) if isinstance(value, str) else 4
        if isinstance(value, list | dict):
            length += len(value)
            waiting += [*value, *value.values()] if isinstance(value, dict) else value
    return length


def _plain(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise CellError(f"it is nested more than {MAX_DEPTH} deep; flatten it")
    match value:
        case str() if not is_unicode(value):
            raise CellError("its text is not valid Unicode; remove the lone surrogate")
        case float() if not math.isfinite(value):
            raise CellError("a number is infinite or too large; write it as text")
        case float():
            return float(value)
        case list():
            return [_plain(item, depth + 1) for item in value]
        case dict():
            return {_plain(key): _plain(item, depth + 1) for key, item in value.items()}
        case Unreadable():
            raise CellError(value.problem)
    return value
