"""Batch sizes, and what a batch needs to know about its rows. This module does not import torch."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple, Protocol


class Budget(NamedTuple):
    """The limits of a batch. A sequence that exceeds them by itself runs alone."""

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
# A rectangle's prompts are fed at once. Generation needs many rows to be fast, which justifies a large pass.
_FIRST_PASS_FACTOR = 8


class Row(Protocol):
    @property
    def tokens(self) -> list[int]:
        """The list may grow at its end, and never changes otherwise."""

    @property
    def reads(self) -> int:
        """How many of the last positions need logits."""

    @property
    def growth(self) -> int:
        """How many more tokens the row may be fed."""


def common_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    # Binary search, since comparing slices is far faster than looping over tokens.
    equal, most = 0, min(len(first), len(second))
    while equal < most:
        middle = (equal + most + 1) // 2
        if first[equal:middle] == second[equal:middle]:
            equal = middle
        else:
            most = middle - 1
    return equal


def plain_batch_size(waiting: Iterable[Row], budget: Budget, *, pads: bool) -> int:
    """How many leading rows form a rectangle that fits. Without `pads`, they must be equally long."""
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
