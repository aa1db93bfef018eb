"""Means over rows, and how sure they are."""

import math
from collections.abc import Sequence


def pass_at(k: int, right: int, repeats: int) -> float:
    """The chance that k of the answers, drawn without replacement, hold a right one. It has no bias."""
    return 1 - math.comb(repeats - right, k) / math.comb(repeats, k)


def percent(values: Sequence[float], weights: Sequence[float]) -> float:
    """The weighted mean of values that are shares of 1."""
    total = math.fsum(value * weight for value, weight in zip(values, weights, strict=True))
    return 100 * total / math.fsum(weights)


def standard_error(values: Sequence[float], weights: Sequence[float]) -> float | None:
    """Of `percent`, with each row as one draw. For equal weights it is the usual s / √n."""
    rows, middle = len(values), percent(values, weights) / 100
    if rows < 2:
        return None
    squares = math.fsum(
        (weight * (value - middle)) ** 2 for value, weight in zip(values, weights, strict=True)
    )
    return 100 * math.sqrt(squares * rows / (rows - 1)) / math.fsum(weights)
