"""A task's metric as one of ours. The harness states no units, so they follow from names and functions."""

import math
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from evalfleet_api.metrics import Metric

_SHARE = re.compile(
    r"(^|[_ -])(acc|accuracy|em|exact|match|f1|precision|recall|correct|mc[12]|math_verify|pass(@|_at_)\w+)"
    r"($|[_ -])",
    re.IGNORECASE,
)
_LIBRARY = "lm_eval.api.metrics"


def number(value: object) -> float | None:
    """None unless it is one finite number."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value  # type: ignore[attr-defined]
    return float(value) if isinstance(value, numbers.Real) and math.isfinite(value) else None


class TaskMetric:
    """One metric of one task, under one filter."""

    def __init__(self, task: Any, metric: str, name: str) -> None:
        from lm_eval.api.metrics import mean

        self.name = name
        self._aggregate: Callable[[list[Any]], Any] = task.aggregation().get(metric) or mean
        self._is_mean = self._aggregate is mean
        self._is_higher = task.higher_is_better().get(metric) is not False
        self._is_named_share = bool(_SHARE.search(metric))
        # By the row's index. A row may have none.
        self.values: dict[int, Any] = {}
        # The harness shows NaN, as for a category that no row is in.
        self.is_undefined = False

    def of_row(self, value: object) -> Metric:
        """What decides one row's outcome, before the other rows are known."""
        plain = number(value) if self._is_mean else None
        if plain is None:
            return Metric(self.name, unit="Plain", from_rows=len)
        return self._metric(self._is_named_share and 0 <= plain <= 1)

    def of_task(self) -> tuple[Metric, Mapping[int, Any]]:
        """The metric, and what each row gives it."""
        plain = {row: number(value) for row, value in self.values.items()}
        if self._is_mean and None not in plain.values():
            return self._metric(
                self._is_named_share and all(0 <= (v or 0) <= 1 for v in plain.values())
            ), plain
        rows, whole = sorted(self.values), cache(lambda: self._value(sorted(self.values)))
        is_share = self._is_named_share and _keeps_ones(self._aggregate)
        is_share &= all(0 <= value <= 1 for value in plain.values() if value is not None)
        # The score reports the error, when it calls the function again.
        with suppress(Exception):
            self.is_undefined = math.isnan(whole())
            is_share &= not (whole() < 0 or whole() > 1)
        metric = self._metric(
            is_share,
            # The function gets the values as the task made them, and not as JSON holds them.
            from_rows=lambda drawn: whole() if drawn == rows else self._value(drawn),
            # A task's own function may be slow, or depend on the order of the rows.
            is_resampled=getattr(self._aggregate, "__module__", None) == _LIBRARY,
        )
        return metric, {row: row for row in rows}

    def _metric(self, is_share: bool, **more: Any) -> Metric:
        return Metric(
            self.name, unit="Percent" if is_share else "Plain", higher_is_better=self._is_higher, **more
        )

    def _value(self, rows: Sequence[int]) -> float:
        value = self._aggregate([self.values[row] for row in rows])
        # The harness prints whatever a function gives, and a score is one number.
        return math.nan if isinstance(value, Mapping | list | tuple | str | None) else float(value)


def _keeps_ones(aggregate: Callable[[list[Any]], Any]) -> bool:
    """Whether perfect rows give 1, and not 100. No answer is used, so that all models get one unit."""
    for row in (1, [1], (1, 1)):
        with suppress(Exception):
            return math.isclose(aggregate([row, row]), 1)
    return False
