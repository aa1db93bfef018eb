"""Picks a reader by the file's extension. Readers yield rows lazily, so that `limit` can stop them."""

import math
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import closing

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.datasets.formats import csv_files, json_files
from evalfleet_task.datasets.formats.sources import GZIP, Source
from evalfleet_task.templating.rows import Row, Rows, fold, refusal

_Reader = Callable[[Source, Set[str]], Rows]

_TOTALS = ("total", "totals", "grand total", "合计", "总计")


def read_rows(source: Source, wanted: Set[str]) -> Rows:
    """`wanted` holds the names that the templates use, which tell a header from a title."""
    source.require_file()
    reader = _reader_of(source)
    if reader is None:
        endings = ", ".join([*_OF_TEXT, *_BINARY])
        raise source.refusal(f"unknown format; use a file whose name ends in {endings}")
    is_table = reader in (csv_files.read_table, _read_workbook)
    last = None
    sums: dict[str, float] = {}
    with closing(reader(source, wanted)) as rows:
        for row in rows:
            if is_table and last is not None:
                sums = {name: sums.get(name, 0) + _number(cell) for name, cell in last.items()}
            last = row
            yield row
    if last is None:
        raise source.refusal("the file has no rows; add some, or name another file")
    if is_table and _is_of_totals(last, sums):
        raise refusal(last.origin, source.field, "this looks like a row of totals; remove it, or move it up")


def _is_of_totals(row: Row, sums: Mapping[str, float]) -> bool:
    """Whether a last row looks like totals: a label, no other word, and a cell that is its column's sum."""
    cells = [(name, cell) for name, cell in row.items() if isinstance(cell, str) and cell.strip()]
    if not cells or fold(cells[0][1][:20]).rstrip(":") not in _TOTALS:
        return False
    if any(any(map(str.isalpha, cell)) and not any(map(str.isdigit, cell)) for _, cell in cells[1:]):
        return False
    # A sum may be rounded. One that cannot be computed is NaN, which does not count as different.
    differ = [abs(_number(cell) - sums.get(name, 0)) > abs(_number(cell)) / 100 for name, cell in cells[1:]]
    return not (differ and all(differ))


def _number(cell: object) -> float:
    try:
        return float(cell.strip() or 0) if isinstance(cell, str) else math.nan
    except ValueError:
        return math.nan


def read_all(sources: Iterable[Source], wanted: Set[str]) -> Rows:
    """The rows of one file after another."""
    for source in sources:
        yield from read_rows(source, wanted)


def count_rows(source: Source, wanted: Set[str]) -> int:
    """Counts rows that are not scored, so errors are tolerated. Counting ends at the first bad row."""
    reader, number = _reader_of(source), 0
    try:
        source.require_file()
        if reader is _read_parquet:
            from evalfleet_task.datasets.formats.parquet import count_parquet

            return count_parquet(source)
        is_by_line = reader is json_files.read_json_lines
        for row in source.lines() if is_by_line else read_rows(source, wanted):
            number += not (isinstance(row, str) and row.isspace())
    except InvalidInputError:
        return number + 1
    return number


def _reader_of(source: Source) -> _Reader | None:
    return next((_READERS[ending] for ending in ENDINGS if source.name.lower().endswith(ending)), None)


# pyarrow and openpyxl are slow to import, so they are imported only for their own formats.
def _read_parquet(source: Source, wanted: Set[str]) -> Rows:
    from evalfleet_task.datasets.formats.parquet import read_parquet

    return read_parquet(source, wanted)


def _read_workbook(source: Source, wanted: Set[str]) -> Rows:
    from evalfleet_task.datasets.formats.excel import read_workbook

    return read_workbook(source, wanted)


def _refuse_spreadsheet(source: Source, _wanted: Set[str]) -> Rows:
    raise source.refusal("this kind of spreadsheet is not read; save it as .xlsx or as CSV")


_OF_TEXT: dict[str, _Reader] = {
    ".jsonl": json_files.read_json_lines,
    ".ndjson": json_files.read_json_lines,
    ".json": json_files.read_json,
    ".csv": csv_files.read_table,
    ".tsv": csv_files.read_table,
}
_BINARY: dict[str, _Reader] = {".parquet": _read_parquet, ".xlsx": _read_workbook}
_READERS: dict[str, _Reader] = {
    **_OF_TEXT,
    **{ending + GZIP: reader for ending, reader in _OF_TEXT.items()},
    **_BINARY,
    # These are listed so that a subset in such a file is refused instead of skipped.
    **dict.fromkeys((".xls", ".xlsb", ".xlsm", ".ods", ".numbers"), _refuse_spreadsheet),
}
ENDINGS = tuple(_READERS)
