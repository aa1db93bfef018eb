"""Reads CSV as spreadsheets and people write it.

The separator and the header are found together, as the pair that yields most of the columns that the
templates name. Counting commas would be misled by titles and by prose in the cells.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

from evalfleet_api.text import quote
from evalfleet_task.datasets.formats.headers import SEARCHED_ROWS, Header, find_header
from evalfleet_task.datasets.formats.sources import GZIP, TOO_LONG, Source
from evalfleet_task.templating.rows import MAX_ROW_LENGTH, Rows

_SEPARATORS = ",;\t|"
# Excel's own way to name the separator.
_SEPARATOR_HINT = re.compile(r'"?sep=([^\w"\r\n])"?[,;\s]*', re.IGNORECASE)
_HEADER_SEARCH_LENGTH = 1_000_000
_QUOTING = 'put quotes around a cell that holds a separator, a line break or a quote, and write " as ""'


@dataclass(frozen=True, slots=True)
class _Layout:
    separator: str
    lines_above_header: int
    # In "a, b, c", as people type it, the spaces are not part of the cells.
    is_spaced: bool = False


def read_table(source: Source, wanted: Set[str]) -> Rows:
    # The limit is global to the process, and is 128 KiB by default.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_LENGTH))
    with closing(source.lines()) as lines:
        head = _head(lines)
        layout = _find_layout(head, wanted, is_tsv=source.name.lower().removesuffix(GZIP).endswith(".tsv"))
        records = _records(source, chain(head, lines), layout)
        top, names = next(records, (0, []))
        header = Header(source, top, names)
        width = len(header.names)
        for line, cells in records:
            # Even one extra empty cell is refused: an unquoted comma may have pushed it out.
            if not width <= len(cells) <= len(names) or any(map(str.strip, cells[width:])):
                found = f"the row has {len(cells)} cells, but the header on line {top} has {width}"
                found += f" (it starts with {quote(cells[0])})"
                raise source.refusal(f"{found}; give each column one cell, {_QUOTING}", line)
            # Spreadsheets separate by semicolons where the decimal mark is a comma, and 1.200 is 1200.
            yield header.row(cells, line, may_group_by_dots=layout.separator == ";")


def _head(lines: Iterator[str]) -> list[str]:
    head: list[str] = []
    length = filled = 0
    for line in lines:
        head.append(line)
        length += len(line)
        filled += bool(line.strip(_SEPARATORS + " \r\n"))
        if filled >= SEARCHED_ROWS or length >= _HEADER_SEARCH_LENGTH:
            break
    return head


def _find_layout(head: Sequence[str], wanted: Set[str], *, is_tsv: bool) -> _Layout:
    hint = _SEPARATOR_HINT.fullmatch(head[0]) if head else None
    skipped = 1 if hint else 0
    found = {
        separator: find_header(_loose_records(head, separator, skipped), wanted)
        for separator in (hint[1] if hint else _SEPARATORS)
    }
    # A header of one column shows no separator, so the file's name decides.
    separator = max(found, key=lambda each: (found[each], is_tsv and each == "\t"))
    above = max(found[separator].line - 1, skipped)
    return _Layout(separator, above, _is_spaced(_loose_records(head, separator, above)))


def _loose_records(head: Sequence[str], separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line[:_HEADER_SEARCH_LENGTH] for line in head[skipped:]), delimiter=separator)
    start = skipped + 1
    for cells in reader:
        yield start, cells
        start = skipped + reader.line_num + 1


def _is_spaced(records: Iterable[tuple[int, list[str]]]) -> bool:
    """Whether a space follows every separator of the header, and any of the first row."""
    filled = [cells for _, cells in records if len(cells) > 1 and any(map(str.strip, cells))]
    if len(filled) < 2 or not all(name.startswith(" ") and not name.endswith(" ") for name in filled[0][1:]):
        return False
    return any(cell.startswith(" ") for cell in filled[1][1:])


def _may_be_rows(first: str, last: str, cells: Sequence[str], separator: str) -> bool:
    """Whether the first and the last line of a record with a quoted line break are whole rows too."""
    # Programs that write commas or semicolons quote their cells. Those that write tabs or bars often do not.
    if separator in ",;":
        return False
    # Indented text has separators only at the starts of its lines.
    is_between_texts = any(separator in line.lstrip(separator) for line in "\n".join(cells).splitlines())
    is_indented_text = last.startswith(separator) and not (first.startswith(separator) or is_between_texts)
    return not is_indented_text and first.count(separator) == last.count(separator) == len(cells) - 1


def _records(source: Source, lines: Iterable[str], layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    """The header and the rows that are not empty, each with the line that it starts on."""
    start = layout.lines_above_header + 1
    length, first_line, last_line = 0, "", ""

    def checked() -> Iterator[str]:
        nonlocal length, first_line, last_line
        for number, last_line in islice(enumerate(lines, 1), layout.lines_above_header, None):
            source.check(last_line, number)
            first_line = first_line if length else last_line
            length += len(last_line)
            if length > MAX_ROW_LENGTH:
                raise source.refusal(f"{TOO_LONG}; shorten it, or close the quote that it opens", start)
            yield last_line

    reader = csv.reader(checked(), delimiter=layout.separator, skipinitialspace=layout.is_spaced, strict=True)
    line_end = ""
    try:
        for cells in reader:
            if length > len(last_line) and _may_be_rows(first_line, last_line, cells, layout.separator):
                end = layout.lines_above_header + reader.line_num
                problem = f"a quote opens here and closes on line {end}, but each could be a row of its own"
                remedy = (
                    'if they are, put quotes around both cells and write their own " as "", '
                    "and if not, save the file as .xlsx, as JSON Lines or as .csv with commas"
                )
                raise source.refusal(f"{problem}; {remedy}", start)
            line_end = line_end or last_line[len(last_line.rstrip("\r\n")) :]
            if any(cell.strip() for cell in cells):
                # Converting a file's line ends also converts those in cells, which must not change a score.
                yield start, [cell.replace(line_end, "\n") for cell in cells] if "\r" in line_end else cells
            start, length = layout.lines_above_header + reader.line_num + 1, 0
    except csv.Error as error:
        raise source.refusal(f"the quoting is broken ({error}); {_QUOTING}", start) from None
