"""Records that are read when they are used, and go to pandas in one call."""

import html
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from evalfleet_api.summary import format_table
from evalfleet_api.text import listing, one_line

if TYPE_CHECKING:
    import pandas

Record = dict[str, Any]
_SHOWN_RECORDS = 20
_SHOWN_CHARACTERS = 40


class Table:
    """An iterable of dicts with the same keys. Nothing is kept in memory, so each pass reads them again."""

    def __init__(
        self,
        columns: Sequence[str],
        read: Callable[[Mapping[str, object]], Iterable[Record]],
        *,
        numbers: Sequence[str],
        shown: Sequence[str],
        equal: Mapping[str, object] | None = None,
    ) -> None:
        """`read` gets the conditions, so that it can skip whole files. `numbers` are columns of floats."""
        self.columns = list(columns)
        self._read = read
        self._numbers = numbers
        self._shown = shown
        self._equal = equal or {}

    def __iter__(self) -> Iterator[Record]:
        for record in self._read(self._equal):
            if all(record.get(column) == value for column, value in self._equal.items()):
                yield {column: record.get(column) for column in self.columns}

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def where(self, **equal: object) -> "Table":
        """The records that have these values, as in `where(dataset="gsm8k", outcome="wrong")`."""
        if unknown := [column for column in equal if column not in self.columns]:
            raise KeyError(f"there is no column {unknown[0]}; use {listing(self.columns)}")
        is_possible = all(self._equal.get(column, value) == value for column, value in equal.items())
        return Table(
            self.columns,
            self._read if is_possible else lambda _: (),
            numbers=self._numbers,
            shown=self._shown,
            equal={**self._equal, **equal},
        )

    def to_pandas(self) -> "pandas.DataFrame":
        """A number that is missing, such as a withheld score, is NaN."""
        try:
            import pandas
        except ImportError:
            raise ImportError("to_pandas needs pandas; run `pip install pandas`") from None
        # Inferring a string type fails on half of a surrogate pair, which an endpoint can send.
        frame = pandas.DataFrame(iter(self), columns=self.columns, dtype=object)
        for column in self.columns:
            if column in self._numbers:
                frame[column] = frame[column].astype(float)
            elif not any(isinstance(value, str) for value in frame[column]):
                frame[column] = frame[column].infer_objects()
        return frame

    def __repr__(self) -> str:
        return format_table(self._preview())

    def _repr_html_(self) -> str:
        lines = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
            for number, cells in enumerate(self._preview())
            for tag in ["td" if number else "th"]
        )
        return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"

    def _preview(self) -> list[Sequence[str]]:
        records = list(islice(self, _SHOWN_RECORDS + 1))
        lines = [[_cell(record[column]) for column in self._shown] for record in records[:_SHOWN_RECORDS]]
        more = [["..."] * len(self._shown)] if len(records) > _SHOWN_RECORDS else []
        return [self._shown, *lines, *more]


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.4g}" if isinstance(value, float) else one_line(str(value), _SHOWN_CHARACTERS)
