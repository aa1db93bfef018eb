"""The prefix tree of a batch that shares prefixes: which rows are in it, and which tokens are fed next.

Such a batch is not a rectangle. Each token has a *slot* in one cache, and a row attends only to the slots of
its own tokens. Rows with a common prefix share its slots, so the prefix is fed and stored once, without
padding. Rows join in sorted order, in which each shares most with the one before. So the length that each row
shares with its predecessor describes the whole tree.
"""

from array import array
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from evalfleet_task.models.huggingface.sizing import Budget, Row, common_prefix

R = TypeVar("R", bound=Row)
Slots: TypeAlias = "array[int]"


class Span(NamedTuple):
    """The tokens of one row from `start` to `end`, which are to be fed."""

    tokens: list[int]
    slots: Slots
    start: int
    end: int
    # How many slots this span's row shares with the previous span's row.
    shared: int


class Step(NamedTuple):
    """Each token comes after all that it attends to, so the spans can be cut into passes anywhere."""

    growing: list[Span]
    joining: list[Span]


@dataclass(eq=False)
class _Branch:
    tokens: list[int] = field(default_factory=list)
    slots: Slots = field(default_factory=lambda: array("q"))
    # How many slots are shared with the previous branch.
    shared: int = 0
    generates: bool = False


class Tree(Generic[R]):
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._branches: dict[R, _Branch] = {}
        # A sentinel after the last branch. It keeps that branch's prefix for the next row to share.
        self._tip = _Branch()
        self._free: Slots = array("q")
        # All slot numbers are below this.
        self.size = 0
        self._generated = self._ended = 0

    @property
    def rows(self) -> list[R]:
        return list(self._branches)

    def slots(self, row: R) -> Slots:
        return self._branches[row].slots

    def step(self, waiting: deque[R]) -> Step:
        """Gives slots to each row's new tokens, and lets waiting rows join while they fit."""
        while len(self._branches) > 1 and self._used + len(self._branches) - self._trunk > self._budget.held:
            # Evict the newest row. It keeps its tokens, which are fed again when there is room.
            newest = next(reversed(self._branches))
            self._remove({newest})
            self._cut_tip(self._tip.shared)
            waiting.appendleft(newest)
        growing = [self._grow(branch) for branch in self._branches.values()]
        self._generated += len(growing)
        return Step(growing, self._admit(waiting))

    def release(self, finished: Collection[R]) -> None:
        self._ended += sum(self._branches[row].generates for row in finished)
        self._remove(finished)

    @property
    def _used(self) -> int:
        return self.size - len(self._free)

    @property
    def _trunk(self) -> int:
        """The prefix that all rows share. It is free, so that a long one does not force single rows."""
        _, *others = self._branches.values()
        return min((branch.shared for branch in others), default=self._used)

    def _admit(self, waiting: deque[R]) -> list[Span]:
        spans: list[Span] = []
        fed, reserved = len(self._branches), sum(map(self._expected_growth, self._branches))
        trunk = self._trunk if self._branches else None
        # The tip's tokens from here on are fed in this step.
        fresh = passed_over = len(self._tip.slots)
        while waiting and len(self._branches) < self._budget.rows:
            row = waiting[0]
            known = min(common_prefix(self._tip.tokens, row.tokens), len(self._tip.slots))
            first_read = len(row.tokens) - row.reads
            if first_read < fresh:
                # The logits of an earlier step are gone, so these few tokens are fed again.
                known = min(known, first_read)
            self._cut_tip(known)
            new, shared = len(row.tokens) - known, self._tip.shared
            fed, reserved = fed + new, reserved + self._expected_growth(row)
            if trunk is not None and self._used + new + reserved - min(trunk, shared) > self._budget.held:
                break
            if spans and fed > self._budget.fed:
                break
            trunk = len(row.tokens) if trunk is None else min(trunk, shared)
            branch = _Branch(row.tokens, self._tip.slots, shared, generates=row.growth > 0)
            self._branches[waiting.popleft()] = branch
            fresh, passed_over = min(fresh, known), min(passed_over, shared)
            if new:
                spans.append(self._grow(branch)._replace(shared=passed_over))
                passed_over = len(row.tokens)
            self._tip = _Branch(row.tokens, branch.slots[:], len(branch.slots))
        return spans

    def _expected_growth(self, row: R) -> int:
        """Starts at the row's maximum, and approaches the mean length of an answer as more of them end.

        Tokens of unfinished answers count too, since the short answers end first and would bias the mean.
        """
        return min(row.growth, (self._generated + row.growth) // (self._ended + 1))

    def _grow(self, branch: _Branch) -> Span:
        start, end = len(branch.slots), len(branch.tokens)
        reused = min(end - start, len(self._free))
        if reused:
            branch.slots += self._free[-reused:]
            del self._free[-reused:]
        added = end - start - reused
        branch.slots.extend(range(self.size, self.size + added))
        self.size += added
        return Span(branch.tokens, branch.slots, start, end, branch.shared)

    def _remove(self, rows: Collection[R]) -> None:
        if not rows:
            return
        leaving = {self._branches[row] for row in rows}
        for branch, after in pairwise([*self._branches.values(), self._tip]):
            if branch in leaving:
                self._free += branch.slots[max(branch.shared, after.shared) :]
                after.shared = min(after.shared, branch.shared)
        for row in rows:
            del self._branches[row]

    def _cut_tip(self, length: int) -> None:
        tip = self._tip
        self._free += tip.slots[max(length, tip.shared) :]
        del tip.slots[length:]
        tip.shared = min(tip.shared, length)
