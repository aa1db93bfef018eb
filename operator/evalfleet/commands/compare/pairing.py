"""Which rows of two results are the same question, and how their scores differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from evalfleet.commands.compare import statistics
from evalfleet.commands.compare.rows import Results, Row, not_at_hand
from evalfleet.commands.compare.statistics import Difference, has_risen
from evalfleet_api.metrics import Metric, Scale
from evalfleet_api.summary import Score
from evalfleet_api.text import count
from evalfleet_task.grading.estimates import Sample, UndefinedScoreError


class Flip(NamedTuple):
    a: Row
    b: Row
    # A share from 0 to 1, or a Plain number.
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
    scale: Scale
    # The paired rows that have a value for this metric on both sides.
    rows: int
    difference: Difference
    # The rows that got better and worse. None for a corpus metric or a group, which score no single row.
    gained: list[Flip] | None = None
    lost: list[Flip] | None = None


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
    # By metric, why it was not compared, or what makes its comparison doubtful.
    remarks: dict[str, str] = field(default_factory=dict)
    is_group: bool = False


class _IncomparableError(Exception):
    pass


class Pairing:
    def __init__(self, a: Results, b: Results, *, any_prompt: bool) -> None:
        self._a, self._b = a, b
        self._any_prompt = any_prompt
        # For each side: its rows by subset, and all of them under None.
        self._parts = [_by_subset(side) for side in (a, b)]

    def compare(self, metrics: Sequence[str], subset: str | None) -> Comparison:
        pairs, unpaired = self._pair(subset)
        first, second = (Subject(side.model, side.dataset, side.version) for side in (self._a, self._b))
        comparison = Comparison(first, second, subset, len(pairs), unpaired)
        for name in metrics if pairs else ():
            try:
                change = self._change(pairs, name, subset)
            except (_IncomparableError, UndefinedScoreError) as error:
                comparison.remarks[name] = f"was not compared, as {error}"
                continue
            comparison.metrics.append(change)
            a, b = (score and score.signature for score in self._scores(name, subset))
            if a and b and a != b:
                comparison.remarks[name] = f"has the signature {a} in A, and {b} in B"
            elif lacking := len(pairs) - change.rows:
                comparison.remarks[name] = f"leaves out {count(lacking, 'row')} without a value for it"
        return comparison

    def _pair(self, subset: str | None) -> tuple[list[tuple[Row, Row]], Unpaired]:
        here, there = (parts.get(subset, {}) for parts in self._parts)
        unpaired = Unpaired(only_a=len(here.keys() - there), only_b=len(there.keys() - here))
        # One version is one list of questions, whatever each model's chat template made of them.
        same_version = self._a.version is not None and self._a.version == self._b.version
        pairs = []
        for first, second in ((row, there[key]) for key, row in here.items() if key in there):
            if first.gold != second.gold:
                unpaired.other_gold += 1
            elif first.failed or second.failed:
                unpaired.errors_a += first.failed
                unpaired.errors_b += second.failed
            elif (
                self._any_prompt
                or first.asked == second.asked
                or (same_version and first.index == second.index)
            ):
                pairs.append((first, second))
            else:
                unpaired.other_prompt += 1
        return pairs, unpaired

    def _change(self, pairs: Sequence[tuple[Row, Row]], name: str, subset: str | None) -> MetricChange:
        metric, other = self._a.metrics[name], self._b.metrics[name]
        if (metric.scale, metric.is_corpus) != (other.scale, other.is_corpus):
            raise _IncomparableError("A and B define it differently")
        pairs = [(a, b) for a, b in pairs if None not in a.values(metric) and None not in b.values(other)]
        if not pairs:
            raise _IncomparableError("no row has a value for it on both sides")
        before, after = (
            Sample(own, [row.values(own) for row in rows], [row.weights.get(name, 1) for row in rows])
            for own, rows in zip((metric, other), zip(*pairs, strict=True), strict=True)
        )
        if metric.is_corpus:
            stored = self._from_stored_resamples(pairs, metric, subset)
            return MetricChange(name, metric.scale, len(pairs), stored or _resample(before, after))
        difference = statistics.of_means(before, after)
        rows = [
            Flip(*pair, *values)
            for pair, *values in zip(pairs, before.row_values, after.row_values, strict=True)
        ]
        rose = [row for row in rows if has_risen(row.score_a, row.score_b)]
        fell = [row for row in rows if has_risen(row.score_b, row.score_a)]
        gained, lost = (rose, fell) if metric.higher_is_better else (fell, rose)
        return MetricChange(name, metric.scale, len(pairs), difference, gained, lost)

    def _scores(self, metric: str, subset: str | None) -> list[Score | None]:
        return [side.score(metric, subset) for side in (self._a, self._b)]

    def _from_stored_resamples(
        self, pairs: Sequence[tuple[Row, Row]], metric: Metric, subset: str | None
    ) -> Difference | None:
        """The resamples of two results are paired if all their rows pair in the same order."""
        a, b = self._scores(metric.name, subset)
        if a is None or b is None or a.value is None or b.value is None or not a.rows == b.rows == len(pairs):
            return None
        if any(one[1].index > later[1].index for one, later in pairwise(pairs)):
            return None
        here, there = (side.resampled(metric.name, subset) for side in (self._a, self._b))
        if here and there and len(here) != len(there):
            raise _IncomparableError("A and B define it differently")
        return statistics.of_resamples(a.value, b.value, here, there, len(pairs), metric.unit)


def _resample(a: Sample, b: Sample) -> Difference:
    if not_at_hand in (a.metric.from_rows, b.metric.from_rows):
        raise _IncomparableError(
            "its code cannot be loaded here, and without that both sides need a score on the same rows"
        )
    resampled = [side.resampled if side.standard_error is not None else [] for side in (a, b)]
    if all(resampled) and len(resampled[0]) != len(resampled[1]):
        raise _IncomparableError("A and B define it differently")
    return statistics.of_resamples(a.value, b.value, resampled[0], resampled[1], len(a.rows), a.metric.unit)


def _by_subset(results: Results) -> dict[str | None, dict[object, Row]]:
    parts: dict[str | None, dict[object, Row]] = {None: {}}
    for key, row in results.by_identity().items():
        parts[None][key] = parts.setdefault(row.subset, {})[key] = row
    return parts
