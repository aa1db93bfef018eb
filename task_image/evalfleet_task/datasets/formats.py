"""The file formats, by the ending of the name. A reader yields rows one by one, so `limit` can stop it."""

from collections.abc import Callable, Iterable, Set
from contextlib import closing

from evalfleet_task.datasets import documents, tables
from evalfleet_task.datasets.sources import GZIP, Source
from evalfleet_task.templating.rows import Rows, fold, refusal

_Reader = Callable[[Source, Set[str]], Rows]

_TOTALS = ("total", "totals", "grand total", "合计", "总计")


def read_rows(source: Source, wanted: Set[str]) -> Rows:
    """`wanted` holds the names that the templates use, which tell a header from a title."""
    source.require_file()
    reader = next((_READERS[ending] for ending in ENDINGS if source.name.lower().endswith(ending)), None)
    if reader is None:
        endings = ", ".join([*_OF_TEXT, *_BINARY])
        raise source.refusal(f"unknown format; use a file whose name ends in {endings}")
    last = None
    with closing(reader(source, wanted)) as rows:
        for last in rows:
            yield last
    if last is None:
        raise source.refusal("the file has no rows; add some, or name another file")
    first_cell = next(iter(last.values()), None)
    if isinstance(first_cell, str) and fold(first_cell[:20]).rstrip(":") in _TOTALS:
        raise refusal(last.origin, source.field, "this looks like a row of totals; remove it, or move it up")


def read_all(sources: Iterable[Source], wanted: Set[str]) -> Rows:
    """The rows of one file after another."""
    for source in sources:
        yield from read_rows(source, wanted)


# pyarrow and openpyxl are slow to import, so only their own files wait for that.
def _read_parquet(source: Source, wanted: Set[str]) -> Rows:
    from evalfleet_task.datasets.parquet import read_parquet

    return read_parquet(source, wanted)


def _read_workbook(source: Source, wanted: Set[str]) -> Rows:
    from evalfleet_task.datasets.workbooks import read_workbook

    return read_workbook(source, wanted)


def _refuse_spreadsheet(source: Source, _wanted: Set[str]) -> Rows:
    raise source.refusal("this kind of spreadsheet is not read; save it as .xlsx or as CSV")


_OF_TEXT: dict[str, _Reader] = {
    ".jsonl": documents.read_json_lines,
    ".ndjson": documents.read_json_lines,
    ".json": documents.read_json,
    ".csv": tables.read_table,
    ".tsv": tables.read_table,
}
_BINARY: dict[str, _Reader] = {".parquet": _read_parquet, ".xlsx": _read_workbook}
_READERS: dict[str, _Reader] = {
    **_OF_TEXT,
    **{ending + GZIP: reader for ending, reader in _OF_TEXT.items()},
    **_BINARY,
    # Known, so that a subset in such a file is refused and not passed over.
    **dict.fromkeys((".xls", ".xlsb", ".xlsm", ".ods", ".numbers"), _refuse_spreadsheet),
}
ENDINGS = tuple(_READERS)
