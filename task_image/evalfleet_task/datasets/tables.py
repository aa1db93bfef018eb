"""CSV as spreadsheets and people write it.

The separator and the header are found together: they are the pair that yields most of the columns
that the templates name. Counting commas instead would be misled by titles and by prose in the cells.
"""

import csv
from collections.abc import Generator, Iterable, Iterator, Sequence, Set
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice

from evalfleet_api.text import quote
from evalfleet_task.datasets.rows import MAX_ROW_LENGTH, Row, first_repeated, fold
from evalfleet_task.datasets.sources import TOO_LONG, Source

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_HEADER_SEARCH_LENGTH = 1_000_000
_QUOTING = 'put quotes around a cell that holds a separator, a line break or a quote, and write " as ""'


@dataclass(frozen=True, slots=True)
class _Layout:
    separator: str
    lines_above_header: int
    # "a, b, c", as people type it: the spaces are then no part of the cells.
    is_spaced: bool = False


def read_table(source: Source, wanted: Set[str]) -> Generator[Row, None, None]:
    # The limit is one for the whole process, and 128 KiB unless raised.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_LENGTH))
    with closing(source.lines()) as lines:
        head = _head(lines)
        layout = _find_layout(head, {fold(name) for name in wanted})
        records = _records(source, chain(head, lines), layout)
        header_line, header = next(records, (0, []))
        names = _column_names(source, header, header_line)
        for line, cells in records:
            # Even an empty cell too many is refused: an unquoted comma pushes an empty last cell out.
            if not len(names) <= len(cells) <= len(header) or any(map(str.strip, cells[len(names) :])):
                found = (
                    f"the row has {len(cells)} cells, but the header on line {header_line} has {len(names)}"
                )
                problem = f"{found}; give each column one cell, {_QUOTING}"
                raise source.refusal(problem, line)
            if len(names) > 1 and cells[0].lstrip("\ufeff") == header[0] and cells[1:] == header[1:]:
                raise source.refusal("the header appears again; remove this line", line)
            named = ((name, cell) for name, cell in zip(names, cells, strict=False) if name)
            # Spreadsheets separate by semicolons where the decimal mark is a comma, and 1.200 is 1200.
            yield Row(named, source.origin(line), may_group_by_dots=layout.separator == ";")


def _head(lines: Iterator[str]) -> list[str]:
    head: list[str] = []
    length = filled = 0
    for line in lines:
        head.append(line)
        length += len(line)
        filled += bool(line.strip(_SEPARATORS + " \r\n"))
        if filled >= _HEADER_SEARCH_LINES or length >= _HEADER_SEARCH_LENGTH:
            break
    return head


def _find_layout(head: Sequence[str], wanted: Set[str]) -> _Layout:
    best, best_rank = _Layout(",", 0), (0, False, 0, 0)
    for separator in _SEPARATORS:
        reader = csv.reader((line[:_HEADER_SEARCH_LENGTH] for line in head), delimiter=separator)
        above = widest_above = 0
        for cells in reader:
            filled = [cell for cell in cells if cell.strip()]
            matches = len(wanted & {fold(cell) for cell in filled if len(cell) < 1000})
            # One match can be chance (a cell "A"), so it counts only under lines that look like titles.
            if matches > 1 or len(filled) > widest_above:
                rank = (matches, len(filled) > 1, -above, len(filled))
                if rank > best_rank:
                    best, best_rank = _Layout(separator, above), rank
            above, widest_above = reader.line_num, max(widest_above, len(filled))
    return replace(best, is_spaced=_is_spaced(head[best.lines_above_header :], best.separator))


def _is_spaced(lines: Sequence[str], separator: str) -> bool:
    """Whether a space follows every separator of the header, and any of the first row."""
    records = csv.reader((line[:_HEADER_SEARCH_LENGTH] for line in lines), delimiter=separator)
    filled = [cells for cells in records if len(cells) > 1 and any(map(str.strip, cells))]
    if len(filled) < 2 or not all(name.startswith(" ") and not name.endswith(" ") for name in filled[0][1:]):
        return False
    return any(cell.startswith(" ") for cell in filled[1][1:])


def _records(source: Source, lines: Iterable[str], layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    """The header and the rows that are not empty, each with the line that it starts on."""
    start = layout.lines_above_header + 1
    length, last_line = 0, ""

    def checked() -> Iterator[str]:
        nonlocal length, last_line
        for number, last_line in islice(enumerate(lines, 1), layout.lines_above_header, None):
            source.check(last_line, number)
            length += len(last_line)
            if length > MAX_ROW_LENGTH:
                raise source.refusal(f"{TOO_LONG}; shorten it, or close the quote that it opens", start)
            yield last_line

    reader = csv.reader(checked(), delimiter=layout.separator, skipinitialspace=layout.is_spaced, strict=True)
    line_end = ""
    try:
        for cells in reader:
            line_end = line_end or last_line[len(last_line.rstrip("\r\n")) :]
            if any(cell.strip() for cell in cells):
                # Converting a file's line ends converts those inside cells too, which must not move a score.
                yield start, [cell.replace(line_end, "\n") for cell in cells] if "\r" in line_end else cells
            start, length = layout.lines_above_header + reader.line_num + 1, 0
    except csv.Error as error:
        raise source.refusal(f"the quoting is broken ({error}); {_QUOTING}", start) from None


def _column_names(source: Source, header: Sequence[str], line: int) -> list[str]:
    names = [name.strip() for name in header]
    while names and not names[-1]:
        names.pop()
    if repeated := first_repeated(name for name in names if name):
        raise source.refusal(f"two columns are named {quote(repeated)}; rename one", line)
    return names
