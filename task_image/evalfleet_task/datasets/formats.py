"""The file formats, by the ending of the name. A reader yields rows one by one, so `limit` can stop it."""

from collections.abc import Callable, Generator, Iterable, Set
from contextlib import closing

from evalfleet_task.datasets import tables
from evalfleet_task.datasets.rows import CellError, Row, parse_json
from evalfleet_task.datasets.sources import Source

Rows = Generator[Row, None, None]

_ONE_OBJECT_A_LINE = 'write one object on each line, such as {"question": "...", "answer": "..."}'


def read_rows(source: Source, wanted: Set[str]) -> Rows:
    """`wanted` holds the names that the templates use, which tell a header from a title."""
    source.require_file()
    reader = _READERS.get(source.path.suffix.lower())
    if reader is None:
        raise source.refusal(
            f"unknown format; use JSON Lines or CSV, in a file whose name ends in {', '.join(_READERS)}"
        )
    is_empty = True
    with closing(reader(source, wanted)) as rows:
        for row in rows:
            is_empty = False
            yield row
    if is_empty:
        raise source.refusal("the file has no rows; add some, or name another file")


def _read_json_lines(source: Source, _wanted: Set[str]) -> Rows:
    with closing(source.lines()) as lines:
        for number, line in enumerate(lines, 1):
            source.check(line, number)
            # Files that were joined end to end keep their byte-order marks.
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


_READERS: dict[str, Callable[[Source, Set[str]], Rows]] = {
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".csv": tables.read_table,
    ".tsv": tables.read_table,
}
ENDINGS = tuple(_READERS)


def read_all(sources: Iterable[Source], wanted: Set[str]) -> Rows:
    """The rows of one file after another."""
    for source in sources:
        yield from read_rows(source, wanted)
