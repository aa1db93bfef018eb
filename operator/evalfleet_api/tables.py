"""Tables as Markdown and as CSV. Their cells may come from a user's data, and must stay text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from evalfleet_api.text import printable

# An underscore inside a word is not emphasis, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
# In a spreadsheet that splits at semicolons, a semicolon starts a cell too.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@＝＋－＠])""")
_HARMLESS = re.compile(r"-|-\d+(\.\d+)?")


def cell_text(text: str) -> str:
    """Escapes line breaks and control characters, so that different names still look different."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def markdown_table(table: Sequence[Sequence[str]]) -> str:
    header, *rows = ([_MARKUP.sub(r"\\\g<0>", cell_text(cell)) for cell in row] for row in table)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def csv_table(table: Iterable[Sequence[str]]) -> str:
    """All CSV is written here. A cell that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in table)
    return text.getvalue()


def _inert(cell: str) -> str:
    return cell if _HARMLESS.fullmatch(cell) else _FORMULA.sub(r"\1'", cell_text(cell))
