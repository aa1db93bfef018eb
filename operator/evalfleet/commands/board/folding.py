"""Decides which rows are shown on a screen that is too short for all of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import get_args

from evalfleet.commands.board.view import Kind, Row

# A thousand tasks that wait for one reason must not hide the one that fails for another.
_EXAMPLES = 2


class Detail(IntEnum):
    FOLDED = 0
    # Only the row's first line.
    BRIEF = 1
    WHOLE = 2


def in_order(rows: Iterable[Row]) -> list[Row]:
    """Sorts rows with trouble first and finished rows last. Rows with the same reason stay together."""
    groups: defaultdict[tuple[Kind, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.kind, row.reason if row.kind in ("trouble", "waiting") else None].append(row)
    # Waiting rows that have a reason come first, since they are next to start.
    keys = sorted(groups, key=lambda key: (get_args(Kind).index(key[0]), key[1] is None))
    return [row for key in keys for row in groups[key]]


def choose(rows: Sequence[Row], height_of: Callable[[int], int], lines: int) -> list[Detail]:
    """`rows` must be sorted. `height_of` returns the number of lines of a whole row, by its index."""
    details = [Detail.FOLDED] * len(rows)

    def spend(indices: Iterable[int], detail: Detail, *, leaving: int = 0) -> None:
        nonlocal lines
        for index in indices:
            if details[index] < detail:
                cost = (height_of(index) if detail is Detail.WHOLE else 1) - details[index]
                if cost > lines - leaving:
                    return
                details[index], lines = detail, lines - cost

    of_kind = {kind: [index for index, row in enumerate(rows) if row.kind == kind] for kind in get_args(Kind)}
    seen: Counter[str | None] = Counter()
    examples: list[list[int]] = [[] for _ in range(_EXAMPLES)]
    for index in of_kind["trouble"]:
        if seen[rows[index].reason] < _EXAMPLES:
            examples[seen[rows[index].reason]].append(index)
        seen[rows[index].reason] += 1

    spend(examples[0], Detail.WHOLE, leaving=min(len(of_kind["running"]), lines // 4))
    spend(examples[0], Detail.BRIEF, leaving=min(len(of_kind["running"]), lines // 2))
    spend(of_kind["running"], Detail.BRIEF)
    spend(of_kind["running"], Detail.WHOLE)
    for indices in examples:
        spend(indices, Detail.WHOLE)
    spend(of_kind["trouble"], Detail.BRIEF)
    spend(of_kind["trouble"], Detail.WHOLE)
    spend(of_kind["waiting"], Detail.WHOLE)
    spend(of_kind["finished"], Detail.BRIEF)
    if Detail.FOLDED not in details:
        spend(of_kind["finished"], Detail.WHOLE)
    return details
