"""Which tokens go into the next forward pass. Nothing here knows of torch.

Where prefixes are shared, a batch is not a rectangle. All its tokens form one row, and each has a
*slot* in one cache. A sequence is a *path*, the slots of its tokens in order, and attends only to
those. Sequences that begin alike have paths that begin alike, so their prefix is fed and stored once,
and there is no padding. They are taken in sorted order, in which each shares most with the one before.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple, Protocol


class Budget(NamedTuple):
    """The size of a batch. A sequence that is over it by itself runs alone."""

    rows: int
    # Tokens in one forward pass.
    fed: int
    # Tokens in the cache, with those that its rows may yet generate.
    held: int

    def halved(self) -> "Budget":
        return Budget(self.rows, max(self.fed // 2, ALONE.fed), max(self.held // 2, ALONE.held))


ALONE = Budget(rows=1, fed=64, held=64)


class Row(Protocol):
    @property
    def tokens(self) -> list[int]: ...

    @property
    def reads(self) -> int:
        """How many positions, counted from the end, its logits are needed at."""

    @property
    def growth(self) -> int:
        """How many more tokens it may be fed."""


class Placed(NamedTuple):
    """A sequence in the cache."""

    tokens: list[int]
    path: list[int]


class Feed(NamedTuple):
    token: int
    position: int
    slot: int
    # Whose path it attends to.
    row: int


@dataclass(frozen=True)
class Step:
    # A token comes after all that it attends to, so the list can be cut into passes anywhere.
    feeds: list[Feed]
    # For the running rows, and then those that join.
    paths: list[list[int]]
    # The last row to join. It stays in the cache, for the next to share with.
    latest: Placed


def common_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def plan_shared_step(
    running: Sequence[tuple[Row, list[int]]], latest: Placed, waiting: Iterable[Row], budget: Budget
) -> Step:
    """Feed each running row the tokens that its path lacks, and let waiting rows join while they fit."""
    taken = set(latest.path).union(*(path for _, path in running))
    free = (slot for slot in count() if slot not in taken)
    feeds: list[Feed] = []
    paths: list[list[int]] = []
    fresh: set[int] = set()

    def place(row: Row, known: list[int]) -> None:
        slots = list(islice(free, len(row.tokens) - len(known)))
        feeds.extend(Feed(row.tokens[at], at, slot, len(paths)) for at, slot in enumerate(slots, len(known)))
        paths.append(known + slots)
        fresh.update(slots)

    for row, path in running:
        place(row, path)
    held = len(taken) + len(feeds) + sum(row.growth for row, _ in running)

    for row in islice(waiting, max(0, budget.rows - len(running))):
        shared = common_prefix(latest.tokens, row.tokens)
        first_read = len(row.tokens) - row.reads
        if first_read < shared and latest.path[first_read] not in fresh:
            # The logits of an earlier step are gone, so these few tokens are fed again.
            shared = first_read
        new = len(row.tokens) - shared
        held += new + row.growth
        # The prefix is not counted: a long one is no reason to run one row at a time.
        if paths and (len(feeds) + new > budget.fed or held - shared > budget.held):
            break
        place(row, latest.path[:shared])
        latest = Placed(list(row.tokens), paths[-1])
    return Step(feeds, paths, latest)


def plain_batch_size(waiting: Iterable[Row], budget: Budget, *, pads: bool) -> int:
    """How many of the first rows form a rectangle that fits. Unless it `pads`, they are equally long."""
    size = longest = growth = 0
    for row in islice(waiting, budget.rows):
        if size and not pads and len(row.tokens) != longest:
            break
        longest, growth = max(longest, len(row.tokens)), max(growth, row.growth)
        # Generation is quick only with many rows, which is worth one large first pass.
        if size and (size + 1) * (longest + growth) > (budget.held if growth else budget.fed):
            break
        size += 1
    return size
