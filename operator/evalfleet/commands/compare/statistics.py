"""Paired tests. Each takes the same rows twice, and is two-sided."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import mul
from typing import Literal

CONFIDENCE = 0.95
# The normal distribution's quantile for it.
_Z = 1.959963984540054
# Up to here a binomial coefficient is quickly exact.
_EXACT_FLIPS = 2000
# In points. Less than this is what rounding leaves of nothing.
_NOISE = 1e-10
_SAME_SCORE = 1e-12


@dataclass(frozen=True)
class Sample:
    """Each row's score from 0 to 1, and how much the row counts."""

    values: Sequence[float]
    weights: Sequence[float]

    @property
    def percent(self) -> float:
        return 100 * math.fsum(map(mul, self.values, self.weights)) / math.fsum(self.weights)

    def influences(self) -> list[float]:
        """How far each row pulls the mean, in points."""
        middle, total = self.percent, math.fsum(self.weights)
        rows = zip(self.values, self.weights, strict=True)
        return [weight * (100 * value - middle) / total for value, weight in rows]


@dataclass(frozen=True)
class Difference:
    """B less A, in points. A single row leaves some of it unknown."""

    test: Literal["McNemar", "t"]
    a: float
    b: float
    stderr: float | None
    interval: tuple[float, float] | None
    p: float | None

    @property
    def value(self) -> float:
        return self.b - self.a


def has_risen(before: float, after: float) -> bool:
    """Of a row's score. Repeats that are summed in another order make no flip."""
    return after - before > _SAME_SCORE


def difference(a: Sample, b: Sample, *, repeated: bool) -> Difference:
    """Raises ZeroDivisionError if no row counts."""
    rows, error = len(a.values), _standard_error(a, b)
    gained, lost = sum(map(has_risen, a.values, b.values)), sum(map(has_risen, b.values, a.values))
    if not repeated and {*a.values, *b.values} <= {0, 1} and len({*a.weights, *b.weights}) == 1:
        interval = _interval_of_flips(gained, lost, rows)
        return Difference("McNemar", a.percent, b.percent, error, interval, mcnemar(gained, lost))
    if error is None or error < _NOISE:
        # Rows that all moved alike have no spread for t to go by. Their directions are still evidence.
        return Difference("t", a.percent, b.percent, error, None, mcnemar(gained, lost) if rows > 1 else None)
    change = b.percent - a.percent
    interval = _around(change, t_quantile(rows - 1) * error)
    return Difference("t", a.percent, b.percent, error, interval, t_tails(change / error, rows - 1))


def mcnemar(gained: int, lost: int) -> float:
    """Exact: the chance of a split of the flips this uneven, if each were a coin's toss."""
    flips, fewer = gained + lost, min(gained, lost)
    if flips <= _EXACT_FLIPS:
        term: float = math.comb(flips, fewer) / 2**flips
    else:
        ways = math.lgamma(flips + 1) - math.lgamma(fewer + 1) - math.lgamma(flips - fewer + 1)
        term = math.exp(ways - flips * math.log(2))
    tail = 0.0
    for heads in range(fewer, -1, -1):
        tail += term
        term *= heads / (flips - heads + 1)
    return min(1.0, 2 * tail)


def t_tails(t: float, freedom: int) -> float:
    """The chance that Student's t lies farther from zero than this."""
    return _beta_share(freedom / (freedom + t * t), t * t / (freedom + t * t), freedom / 2, 0.5)


def t_quantile(freedom: int) -> float:
    """How many standard errors an interval reaches to each side."""
    low, high = _Z, 13.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if t_tails(middle, freedom) > 1 - CONFIDENCE else (low, middle)
    return low


def _standard_error(a: Sample, b: Sample) -> float | None:
    """For equal weights it is the usual s / √n of the rows' differences."""
    rows = len(a.values)
    pulls = zip(a.influences(), b.influences(), strict=True)
    squares = math.fsum((after - before) ** 2 for before, after in pulls)
    return math.sqrt(squares * rows / (rows - 1)) if rows > 1 else None


def _interval_of_flips(gained: int, lost: int, rows: int) -> tuple[float, float]:
    """With a flip added each way. Otherwise ten rows and no flip would prove two models equal."""
    up, down = (gained + 1) / (rows + 2), (lost + 1) / (rows + 2)
    return _around(100 * (up - down), 100 * _Z * math.sqrt((up + down - (up - down) ** 2) / (rows + 2)))


def _around(middle: float, reach: float) -> tuple[float, float]:
    return max(-100.0, middle - reach), min(100.0, middle + reach)


def _beta_share(x: float, rest: float, a: float, b: float) -> float:
    """The regularised incomplete beta function. `rest` is 1 - x, which the caller knows to more digits."""
    if x == 0 or rest == 0:
        return x
    # The continued fraction converges quickly only on this side of the mean.
    if x > (a + 1) / (a + b + 2):
        return 1 - _beta_tail(rest, x, b, a)
    return _beta_tail(x, rest, a, b)


def _beta_tail(x: float, rest: float, a: float, b: float) -> float:
    scale = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log(rest)
    # 1 + d1 / (1 + d2 / (1 + ...)), from the inside out. With a or b at 1/2, this depth is ample.
    fraction = 1.0
    for depth in range(400, 0, -1):
        m = depth // 2
        above = -(a + m) * (a + b + m) if depth % 2 else m * (b - m)
        fraction = 1 + x * above / ((a + depth - 1) * (a + depth)) / fraction
    return math.exp(scale) / (a * fraction)
