"""The size of a batch, and what a batch needs to know of its rows. Nothing here knows of torch."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple, Protocol


class Budget(NamedTuple):
    """The size of a batch. A sequence that is over it by itself runs alone."""

    rows: int
    # Tokens in one forward pass.
    fed: int
    # Tokens in the cache.
    held: int

    def __str__(self) -> str:
        return f"{self.rows:,} rows, {self.fed:,} tokens in a pass and {self.held:,} in the cache"

    def halved(self) -> "Budget":
        return Budget(self.rows, max(self.fed // 2, ALONE.fed), max(self.held // 2, ALONE.held))


ALONE = Budget(rows=1, fed=64, held=64)
# A rectangle's prompts go in at once. Generation is quick only with many rows, which is worth a large pass.
_FIRST_PASS_FACTOR = 8


class Row(Protocol):
    @property
    def tokens(self) -> list[int]:
        """It may grow at its end, and never changes otherwise."""

    @property
    def reads(self) -> int:
        """How many positions, counted from the end, its logits are needed at."""

    @property
    def growth(self) -> int:
        """How many more tokens it may be fed."""


def common_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    # By halves, since comparing slices is far quicker than a loop over tokens.
    equal, most = 0, min(len(first), len(second))
    while equal < most:
        middle = (equal + most + 1) // 2
        if first[equal:middle] == second[equal:middle]:
            equal = middle
        else:
            most = middle - 1
    return equal


def plain_batch_size(waiting: Iterable[Row], budget: Budget, *, pads: bool) -> int:
    """How many of the first rows form a rectangle that fits. Unless it `pads`, they are equally long."""
    size = longest = growth = 0
    for row in islice(waiting, budget.rows):
        if size and not pads and len(row.tokens) != longest:
            break
        longest, growth = max(longest, len(row.tokens)), max(growth, row.growth)
        fed, held = (size + 1) * longest, (size + 1) * (longest + growth)
        if size and (
            fed > budget.fed * (_FIRST_PASS_FACTOR if growth else 1) or (growth and held > budget.held)
        ):
            break
        size += 1
    return size
