"""The board as one plain table with nothing cut, for a pipe and for `-o wide`."""

from collections.abc import Iterator, Sequence
from typing import get_args

from rich.cells import cell_len, set_cell_size

from evalfleet.commands.board import cells
from evalfleet.commands.board.view import Board, Kind, Row

_BAR = 10
_WIDE_HEADINGS = ("ATTEMPT", "GPUS", "EVALTASK")


def plain_lines(boards: Sequence[Board], *, wide: bool = False) -> Iterator[str]:
    """With several runs, the first column is the run's name."""
    for board in boards:
        yield ", ".join(cells.title(board))
        yield from (", ".join(phrases) for phrases in cells.totals(board))
        yield from map(cells.safe, board.notes)
        yield from cells.failed_gates(board)
        yield ""
    several = len(boards) > 1
    table = [["RUN", *cells.HEADINGS, *(_WIDE_HEADINGS if wide else ()), "REASON"]]
    for board in boards:
        run = cells.safe("/".join(filter(None, [board.namespace, board.name])))
        for row in sorted(board.rows, key=lambda row: get_args(Kind).index(row.kind)):
            fields = [run, *cells.cells(row, _BAR), *(_wide_cells(row) if wide else [])]
            table.append([*(field or cells.NOTHING for field in fields), cells.safe(row.reason)])
    if len(table) > 1:
        yield from _aligned(table if several else [row[1:] for row in table])
    for board in boards:
        if scores := cells.scores(board):
            yield ""
            if several:
                yield f"{cells.safe(board.name)}:"
            yield from scores


def _wide_cells(row: Row) -> list[str]:
    return [str(row.attempt or ""), str(row.gpus), cells.safe(row.task)]


def _aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "   ".join(map(set_cell_size, row, widths)).rstrip()
