"""Reads Excel workbooks. A cell's value is the text that it shows, as in a CSV saved from the sheet."""

import errno
import re
import warnings
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence, Set
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, BinaryIO
from xml.etree.ElementTree import iterparse

from openpyxl import load_workbook
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import ARC_WORKBOOK, MAX_ROW, SHEET_MAIN_NS

from evalfleet_api.text import listing, one_line, quote
from evalfleet_task.datasets.formats.headers import SEARCHED_ROWS, Header, find_header
from evalfleet_task.datasets.formats.number_formats import shown
from evalfleet_task.datasets.formats.sources import Source
from evalfleet_task.templating.rows import CellError, Rows, Unreadable, fold, refusal

MAX_WORKBOOK_BYTES = 2**28
# Real sheets compress about tenfold. Small files are exempt from the limit on the ratio.
_MAX_PACKING, _SMALL_BYTES = 100, 2**24

# openpyxl has no exception type for a damaged file. XML errors are SyntaxErrors.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(SyntaxError, LookupError, ValueError, TypeError, AttributeError),
)
_TAG = f"{{{SHEET_MAIN_NS}}}"
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")
_ASKS_TO_CALCULATE = re.compile(rb'fullCalcOnLoad="(1|true)"')

_Cell = str | Unreadable
# A row's number and its cells.
_Record = tuple[int, list[_Cell]]


@dataclass
class _Marks:
    """What openpyxl leaves out when it reads a sheet row by row."""

    merged: list[CellRange] = field(default_factory=list)
    # The addresses of formulas that have no result.
    uncalculated: set[str] = field(default_factory=set)


def read_workbook(source: Source, wanted: Set[str]) -> Rows:
    with source.open() as file:
        try:
            is_calculated = _inspect(source, file)
            with warnings.catch_warnings(action="ignore"):  # The warnings are about what saving would lose.
                book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                if sheet := _chosen_sheet(source, book.worksheets, wanted):
                    source = replace(source, unit=f"sheet {quote(sheet.title)}, row")
                    yield from _rows(source, sheet, _marks_of(sheet, is_calculated), wanted)
        except _DAMAGE as error:
            # EINVAL comes from seeking to a bad offset in a damaged archive.
            if getattr(error, "errno", None) not in (None, 0, errno.EINVAL):
                raise
            problem = f"it cannot be read as a workbook ({one_line(str(error), 200)})"
            raise source.refusal(f"{problem}; save it again as .xlsx, without a password") from None


def _inspect(source: Source, file: BinaryIO) -> bool:
    """Refuses a workbook that unpacks to too much. Returns whether a spreadsheet has calculated it."""
    with zipfile.ZipFile(file) as archive:
        # zipfile unpacks no more than these sizes, whatever an entry holds.
        size = sum(entry.file_size for entry in archive.infolist())
        packed = file.seek(0, 2)
        if size > min(MAX_WORKBOOK_BYTES, max(_SMALL_BYTES, _MAX_PACKING * packed)):
            limits = f"{MAX_WORKBOOK_BYTES:,} bytes, and {_MAX_PACKING} times its size"
            raise source.refusal(f"it unpacks to {size:,} bytes, and the limit is {limits}; save it as CSV")
        return not (
            ARC_WORKBOOK in archive.namelist() and _ASKS_TO_CALCULATE.search(archive.read(ARC_WORKBOOK))
        )


def _chosen_sheet(source: Source, sheets: Sequence[Any], wanted: Set[str]) -> Any:
    """The sheet that holds the data, or None if all sheets are empty."""
    for sheet in sheets:
        # The size that a sheet states is often wrong, and rows beyond it would be dropped.
        sheet.reset_dimensions()
    field = "fewShot.sheet" if source.field == "fewShot.path" else "sheet"
    if source.sheet is not None:
        named = next((sheet for sheet in sheets if fold(sheet.title) == fold(source.sheet)), None)
        if named is None:
            there = listing(sheet.title for sheet in sheets)
            raise refusal(source.name, field, f"there is no sheet {quote(source.sheet)}; use {there}")
        return named
    heads = {sheet: _head_of(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    filled = [sheet for sheet, head in heads.items() if head]
    headers = {sheet: find_header(heads[sheet], wanted) for sheet in filled}
    tables = [sheet for sheet in filled if headers[sheet].matches]
    if len(tables) == 1:
        # Ignore sheets of notes, with one cell per row, unless the table also has only one column.
        width = min(headers[tables[0]].width, 2)
        filled = [
            sheet
            for sheet in filled
            if sheet in tables or any(len(cells) >= width for _, cells in heads[sheet])
        ]
    if len(filled) > 1:
        remedy = f"name one in {field}"
        raise source.refusal(f"the sheets {listing(sheet.title for sheet in filled)} all have data; {remedy}")
    return filled[0] if filled else None


def _head_of(sheet: Any) -> list[tuple[int, list[str]]]:
    """The non-empty cells of a sheet's first rows."""
    with closing(_records(sheet, _Marks())) as records:
        head = islice(records, SEARCHED_ROWS)
        return [(line, [str(cell) for cell in cells if _is_filled(cell)]) for line, cells in head]


def _marks_of(sheet: Any, is_calculated: bool) -> _Marks:
    marks = _Marks()
    with sheet._get_source() as xml:
        for _, element in iterparse(xml):
            if element.tag == f"{_TAG}mergeCell":
                marks.merged.append(CellRange(element.attrib["ref"]))
            elif element.tag == f"{_TAG}c" and element.find(f"{_TAG}f") is not None:
                result = element.findtext(f"{_TAG}v")
                is_empty_text = result == "" and element.get("t") == "str"
                # Libraries that write formulas store no result, or else 0.
                if (not result and not is_empty_text) or (result == "0" and not is_calculated):
                    marks.uncalculated.add(element.attrib["r"])
            elif element.tag == f"{_TAG}row":
                element.clear()
    return marks


def _rows(source: Source, sheet: Any, marks: _Marks, wanted: Set[str]) -> Rows:
    with closing(_records(sheet, marks)) as records:
        head = dict(islice(records, SEARCHED_ROWS))
        if not head:
            return
        texts = {line: [cell if isinstance(cell, str) else "" for cell in head[line]] for line in head}
        top = find_header(texts.items(), wanted).line
        header = Header(source, top, texts.get(top, []))
        width, used = len(header.names), {fold(name) for name in wanted}
        below = chain(((line, cells) for line, cells in head.items() if line > top), records)
        for line, cells in _unmerged(below, [area for area in marks.merged if area.min_row > top]):
            for index, cell in enumerate(cells):
                if index >= width and _is_filled(cell):
                    problem = f"column {get_column_letter(index + 1)} has no name in the header, in row {top}"
                    raise source.refusal(f"{problem}; give it one, or empty it", line)
                if isinstance(cell, Unreadable) and fold(header.names[index]) in used:
                    raise source.refusal(cell.problem, line)
            yield header.row([*cells, *[""] * (width - len(cells))], line)


def _records(sheet: Any, marks: _Marks) -> Generator[_Record, None, None]:
    """The rows that are not empty."""
    with closing(sheet.iter_rows()) as rows:
        for line, row in enumerate(rows, 1):
            if line > MAX_ROW:
                raise ValueError(f"a sheet has at most {MAX_ROW:,} rows")
            cells = [_text(cell, marks) for cell in row]
            if any(map(_is_filled, cells)):
                yield line, cells


def _text(cell: Any, marks: _Marks) -> _Cell:
    try:
        if marks.uncalculated and getattr(cell, "coordinate", None) in marks.uncalculated:
            raise CellError("its formula has no stored result; open the file in a spreadsheet, and save it")
        if cell.value is None:
            return ""
        if cell.data_type == "e":
            raise CellError(f"it shows the error {cell.value}; correct it")
        if isinstance(cell.value, str):
            return _ESCAPED_CONTROL.sub(lambda code: chr(int(code[1], 16)), cell.value).replace("\r\n", "\n")
        return shown(cell.value, cell.number_format or "General")
    except CellError as error:
        return Unreadable(f"cell {cell.coordinate}: {error}")


def _unmerged(records: Iterator[_Record], merged: Sequence[CellRange]) -> Iterator[_Record]:
    """A merged cell belongs to each of its rows, and to the first of its columns."""
    waiting = sorted(merged, key=lambda area: -area.min_row)
    current: list[tuple[CellRange, _Cell]] = []
    for line, cells in records:
        current = [(area, value) for area, value in current if area.max_row >= line]
        while waiting and waiting[-1].min_row <= line:
            area = waiting.pop()
            is_here = area.min_row == line and area.min_col <= len(cells)
            if area.max_row >= line:
                current.append((area, cells[area.min_col - 1] if is_here else ""))
        for area, value in current:
            cells += [""] * (area.max_col - len(cells))
            cells[area.min_col - 1 : area.max_col] = [value, *[""] * (area.max_col - area.min_col)]
        yield line, cells


def _is_filled(cell: _Cell) -> bool:
    return isinstance(cell, Unreadable) or bool(cell.strip())
