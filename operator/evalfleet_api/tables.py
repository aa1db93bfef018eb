"""Tables as Markdown and as CSV. Their cells may come from a user's data, and must stay text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from evalfleet_api.text import printable

# An underscore inside a word is no emphasis, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
# Where a spreadsheet splits at semicolons, one of those begins a cell too.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@＝＋－＠])""")
_HARMLESS = re.compile(r"-|-\d+(\.\d+)?")


def cell_text(text: str) -> str:
    """On one line, with nothing that a terminal obeys. Names that differ in white space still do."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def markdown_table(table: Sequence[Sequence[str]]) -> str:
    header, *rows = ([_MARKUP.sub(r"\\\g<0>", cell_text(cell)) for cell in row] for row in table)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def csv_table(table: Iterable[Sequence[str]]) -> str:
    """The one writer of CSV. What a spreadsheet would take for a formula gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in table)
    return text.getvalue()


def _inert(cell: str) -> str:
    return cell if _HARMLESS.fullmatch(cell) else _FORMULA.sub(r"\1'", cell_text(cell))
