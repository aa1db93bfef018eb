"""Which rows of two results are the same question, and how their scores differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from evalfleet.commands.compare.rows import Results, Row
from evalfleet.commands.compare.statistics import Difference, Sample, difference, has_risen


class Flip(NamedTuple):
    a: Row
    b: Row
    # From 0 to 1.
    score_a: float
    score_b: float


@dataclass
class Unpaired:
    """Rows that no test counts."""

    only_a: int = 0
    only_b: int = 0
    other_gold: int = 0
    other_prompt: int = 0
    # A row may lack an answer on both sides.
    errors_a: int = 0
    errors_b: int = 0


@dataclass(frozen=True)
class MetricChange:
    metric: str
    difference: Difference
    gained: list[Flip]
    lost: list[Flip]


@dataclass(frozen=True)
class Subject:
    model: str
    dataset: str
    version: str | None


@dataclass(frozen=True)
class Comparison:
    a: Subject
    b: Subject
    subset: str | None
    paired: int
    unpaired: Unpaired
    metrics: list[MetricChange] = field(default_factory=list)


def compare(
    a: Results, b: Results, metrics: Sequence[str], subset: str | None, *, any_prompt: bool
) -> Comparison:
    pairs, unpaired = _pair(a, b, subset, any_prompt=any_prompt)
    changes = (_change(a, b, pairs, metric) for metric in metrics)
    first, second = (Subject(side.model, side.dataset, side.version) for side in (a, b))
    return Comparison(first, second, subset, len(pairs), unpaired, list(filter(None, changes)))


def _pair(
    a: Results, b: Results, subset: str | None, *, any_prompt: bool
) -> tuple[list[tuple[Row, Row]], Unpaired]:
    here, there = (
        {key: row for key, row in side.by_identity().items() if subset in (None, row.subset)}
        for side in (a, b)
    )
    unpaired = Unpaired(only_a=len(here.keys() - there), only_b=len(there.keys() - here))
    # One version is one list of questions, whatever each model's chat template made of them.
    same_version = a.version is not None and a.version == b.version
    pairs = []
    for first, second in ((row, there[key]) for key, row in here.items() if key in there):
        if first.gold != second.gold:
            unpaired.other_gold += 1
        elif not (
            any_prompt or first.asked == second.asked or (same_version and first.index == second.index)
        ):
            unpaired.other_prompt += 1
        elif first.failed or second.failed:
            unpaired.errors_a += first.failed
            unpaired.errors_b += second.failed
        else:
            pairs.append((first, second))
    return pairs, unpaired


def _change(a: Results, b: Results, pairs: Sequence[tuple[Row, Row]], metric: str) -> MetricChange | None:
    """None if no row counts."""
    rows = [Flip(first, second, a.value(first, metric), b.value(second, metric)) for first, second in pairs]
    before = Sample([row.score_a for row in rows], [row.a.weights.get(metric, 1) for row in rows])
    after = Sample([row.score_b for row in rows], [row.b.weights.get(metric, 1) for row in rows])
    if not (any(before.weights) and any(after.weights)):
        return None
    return MetricChange(
        metric,
        difference(before, after, repeated=any(len(row.scores) > 1 for row in pairs[0])),
        gained=[row for row in rows if has_risen(row.score_a, row.score_b)],
        lost=[row for row in rows if has_risen(row.score_b, row.score_a)],
    )
