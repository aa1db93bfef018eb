"""The Size partitioner with cost Tokens: tasks of equal cost, cut where little is shared."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import ceil

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.reports import Piece
from evalfleet_api.stages import MAX_TASKS
from evalfleet_task.planning.costs import RowCost

# A cut may miss its target by this share of a task at no cost, to fall between two groups of rows.
_SLACK = 0.02
_TRIES = 8


@dataclass(frozen=True)
class Pending:
    """A dataset's unanswered rows, sorted so that those which share a prefix are neighbours."""

    dataset: str
    generates: bool
    rows: Sequence[RowCost]


def balance(datasets: Sequence[Pending], limit: int, *, combine: bool) -> dict[str, list[Piece]]:
    """The pieces of each dataset. No task exceeds the limit, unless a single row does."""
    pieces: dict[str, list[Piece]] = {item.dataset: [] for item in datasets}
    first = 0
    for group in [datasets] if combine else [[item] for item in datasets]:
        # A generated token takes far longer than a prompt token, by a factor that depends on the hardware. So
        # every task gets an equal share of both kinds of work, and the factor does not matter.
        lanes = [_Lane([item for item in group if item.generates is kind]) for kind in (False, True)]
        lanes.sort(key=lambda lane: lane.total)
        cuts = _cut(lanes, limit)
        for lane, positions in zip(lanes, cuts, strict=True):
            for number, (start, end) in enumerate(pairwise(positions), first):
                for dataset, piece in lane.pieces(number, start, end):
                    pieces[dataset].append(piece)
        first += len(cuts[0]) - 1
        if first > MAX_TASKS:
            raise _too_many()
    return pieces


class _Lane:
    """The rows of some datasets, end to end. A position lies before the row of that number."""

    def __init__(self, datasets: Sequence[Pending]) -> None:
        self._datasets = datasets
        self._starts = [0, *accumulate(len(item.rows) for item in datasets)]
        self._rows = [*(row for item in datasets for row in item.rows), RowCost(0, 0, 0)]
        self._before = [0, *accumulate(row.tokens for row in self._rows[:-1])]
        self.end = len(self._rows) - 1
        self.total = self._before[-1]

    def load(self, start: int, end: int) -> int:
        return self._before[end] - self._before[start] + self._rows[start].restart if end > start else 0

    def cut(self, shares: Sequence[float], slack: float) -> list[int]:
        """Cut positions that give each task its share. The next task makes up what one misses."""
        positions, owed = [0], 0.0
        for share in shares[:-1]:
            owed += share
            positions.append(self._best_end(positions[-1], owed, slack))
            owed -= self.load(*positions[-2:])
        return [*positions, self.end]

    def fill(self, limit: int) -> list[int]:
        """Positions that give each task as much as it can take."""
        positions = [0]
        while (start := positions[-1]) < self.end:
            reach = self._before[start] + limit - self._rows[start].restart
            positions.append(max(start + 1, bisect_right(self._before, reach) - 1))
        return positions

    def pieces(self, task: int, start: int, end: int) -> Iterator[tuple[str, Piece]]:
        for item, (first, last) in zip(self._datasets, pairwise(self._starts), strict=True):
            if (low := max(start, first)) < (high := min(end, last)):
                yield (
                    item.dataset,
                    Piece(task=task, start=low - first, end=high - first, tokens=self.load(low, high)),
                )

    def _best_end(self, start: int, wanted: float, slack: float) -> int:
        def harm(end: int) -> float:
            miss = abs(self.load(start, end) - wanted)
            # A prefix that is cut through is fed twice, which is worse than a task that much too long.
            return max(miss - slack, 0) + miss / 1000 + (2 * self._rows[end].shared if end > start else 0)

        mark = self._before[start] + wanted - self._rows[start].restart
        nearest = min(max(bisect_left(self._before, mark), start), self.end)
        reach = harm(nearest) + slack
        low, high = bisect_left(self._before, mark - reach), bisect_right(self._before, mark + reach)
        return min([nearest, start, *range(max(low, start), high)], key=harm)


def _cut(lanes: Sequence[_Lane], limit: int) -> list[list[int]]:
    """For each lane, the positions that bound each task's part of it."""
    total = sum(lane.total for lane in lanes)
    count = max(1, ceil(total / limit))
    for _ in range(_TRIES):
        if count > min(MAX_TASKS, sum(lane.end for lane in lanes)):
            break
        # The first cuts show how much is fed twice, and the second cuts allow for that.
        cuts = _share_out(lanes, count, [lane.total for lane in lanes])
        cuts = _share_out(
            lanes, count, [sum(_loads(lane, cut)) for lane, cut in zip(lanes, cuts, strict=True)]
        )
        loads = [sum(parts) for parts in zip(*map(_loads, lanes, cuts), strict=True)]
        if max(loads) <= limit:
            return cuts
        count = max(ceil(count * 1.03), ceil(sum(loads) / limit))
    # The limit is hardly more than a row or a prefix, so there is nothing to balance.
    small, large = (lane.fill(limit) for lane in lanes)
    return [small + small[-1:] * (len(large) - 1), [0] * (len(small) - 1) + large]


def _share_out(lanes: Sequence[_Lane], count: int, totals: Sequence[int]) -> list[list[int]]:
    """The smaller lane is cut evenly, and the larger makes up for its unevenness."""
    small, large = lanes
    mean = sum(totals) / count
    first = small.cut([totals[0] / count] * count, _SLACK * totals[0] / count)
    return [first, large.cut([mean - load for load in _loads(small, first)], _SLACK * mean)]


def _loads(lane: _Lane, positions: Sequence[int]) -> list[int]:
    return [lane.load(start, end) for start, end in pairwise(positions)]


def _too_many() -> InvalidInputError:
    return InvalidInputError(f"a run takes at most {MAX_TASKS:,} tasks; raise the partitioner's maxTaskSize")
