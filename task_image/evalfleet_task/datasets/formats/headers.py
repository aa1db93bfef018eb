"""Finds the header of a CSV or a sheet: the row with most of the columns that the templates name."""

import re
from collections.abc import Iterable, Sequence, Set
from string import ascii_lowercase
from typing import NamedTuple

from evalfleet_api.text import quote
from evalfleet_task.datasets.formats.sources import Source
from evalfleet_task.templating.rows import Row, first_repeated, fold

# Empty rows are not counted.
SEARCHED_ROWS = 50

_CHOICE = re.compile(r"(?:(?:option|choice|answer|选项)[ _-]?)?\(?[a-j][.)]?")


class Candidate(NamedTuple):
    """Candidates compare as tuples, and the greatest is the likeliest header."""

    matches: int
    has_columns: bool
    # The negated line number, so that earlier lines win.
    height: int
    width: int

    @property
    def line(self) -> int:
        return -self.height


def find_header(records: Iterable[tuple[int, Sequence[str]]], wanted: Set[str]) -> Candidate:
    """`records` are rows of cells, each with its line number."""
    names = {fold(name) for name in wanted}
    candidates: list[Candidate] = []
    widest_above = 0
    for line, cells in records:
        filled = [cell for cell in cells if cell.strip()]
        found = names & {fold(cell) for cell in filled if len(cell) < 1000}
        # Under a line that could be the header, cells such as A and B are a row's choices.
        if any(above.matches and above.has_columns for above in candidates):
            found = {name for name in found if not _CHOICE.fullmatch(name)}
        matches = len(found)
        # One match can be chance (a cell "A"), so it counts only under lines that look like titles.
        if matches > 1 or len(filled) > widest_above:
            candidates.append(Candidate(matches, len(filled) > 1, -line, len(filled)))
        widest_above = max(widest_above, len(filled))
    return max(candidates, default=Candidate(0, False, -1, 0))


class Header:
    def __init__(self, source: Source, line: int, cells: Sequence[str]) -> None:
        self.source = source
        # The names, up to the last column that has one.
        self.names = [name.strip() for name in cells]
        while self.names and not self.names[-1]:
            self.names.pop()
        if repeated := first_repeated(name for name in self.names if name):
            raise source.refusal(f"two columns are named {quote(repeated)}; rename one", line)

    def row(self, cells: Sequence[object], line: int, *, may_group_by_dots: bool = False) -> Row:
        """There must be a cell for each name. Columns without a name are left out."""
        named = list(zip(self.names, cells, strict=False))
        # Concatenated files keep their headers and their byte-order marks.
        is_repeated = len(named) > 1 and all(
            isinstance(cell, str) and cell.lstrip("\ufeff").strip() == name for name, cell in named
        )
        # Under the columns A, B, C and D, those letters are as likely to be data.
        if is_repeated and [name.lower() for name in self.names] != list(ascii_lowercase[: len(named)]):
            raise self.source.refusal("the header appears again; remove it here", line)
        kept = ((name, cell) for name, cell in named if name)
        return Row(kept, self.source.origin(line), may_group_by_dots=may_group_by_dots)
