"""From the lines of one model on one dataset to its scores."""

import math
from collections import Counter
from collections.abc import Mapping
from statistics import stdev
from typing import Any, get_args

from evalfleet_api.datasets import Dataset
from evalfleet_api.summary import Outcome, Score
from evalfleet_api.text import count
from evalfleet_task.results import NOT_ANSWERED, Result, line_metrics, metric_names
from evalfleet_task.store.plans import PlannedPair

# Above this share of answers, a score says more about the prompt or the settings than about the model.
_DOUBTFUL_SHARE = 0.1


def pass_at(k: int, right: int, repeats: int) -> float:
    """The chance that k of the answers, drawn without replacement, hold a right one. It has no bias."""
    return 1 - math.comb(repeats - right, k) / math.comb(repeats, k)


class Tally:
    def __init__(self, dataset: Dataset, pair: PlannedPair) -> None:
        self._dataset = dataset
        self._pair = pair
        # By row, over its repeats.
        self._sums = {metric: [0.0] * pair.rows for metric in line_metrics(dataset)}
        self._graded = [0] * pair.rows
        self._outcomes: Counter[str] = Counter()
        self._rows: dict[str, set[int]] = {"error": set(), "rejected": set()}
        self._first: dict[str, str] = {}
        self._cut_off = self._empty = 0

    def add_outcome(self, index: int, outcome: str, error: str | None = None) -> None:
        self._outcomes[outcome] += 1
        if error is not None:
            self._rows[outcome].add(index)
            self._first.setdefault(outcome, f"row {index}: {error}")

    def add(self, line: Mapping[str, Any]) -> None:
        index = line["index"]
        self.add_outcome(index, line["outcome"], line.get("error"))
        self._graded[index] += "error" not in line
        self._cut_off += line["finishReason"] == "length"
        self._empty += line["finishReason"] == "stop" and not line["output"].strip()
        for metric, sums in self._sums.items():
            sums[index] += line["scores"][metric] or 0

    def result(self, problem: str | None = None) -> Result:
        """Rows that were never added count as errors, so that none leaves the denominator."""
        outcomes = {name: self._outcomes[name] for name in get_args(Outcome)}
        outcomes["error"] += self._pair.rows * self._pair.repeats - self._outcomes.total()
        problem = problem or self.problem()
        scores = [
            self._score(metric, outcomes, withheld=problem is not None)
            for metric in metric_names(self._dataset)
        ]
        return Result(
            fingerprint=self._pair.fingerprint, scores=scores, problem=problem, warnings=self._warnings()
        )

    def problem(self) -> str | None:
        """Why the rows that were added allow no score."""
        rows, allowed = count(self._pair.rows, "row"), self._dataset.max_rejected or 0
        if errors := len(self._rows["error"]):
            return f"{errors:,} of {rows} got no answer ({self._first.get('error', NOT_ANSWERED)})"
        if (rejected := len(self._rows["rejected"])) > allowed:
            first = self._first["rejected"]
            return f"{rejected:,} of {rows} were rejected, and maxRejected allows {allowed} ({first})"
        return None

    def _warnings(self) -> list[str]:
        answers = self._pair.rows * self._pair.repeats
        doubts = {
            "ran into maxTokens": self._cut_off,
            "were empty": self._empty,
            "held nothing that the scorer could read": self._outcomes["unparsed"],
        }
        return [
            f"{number:,} of {count(answers, 'answer')} {words}"
            for words, number in doubts.items()
            if number > _DOUBTFUL_SHARE * answers
        ]

    def _by_row(self, metric: str, *, hopeful: bool) -> list[float]:
        """With the answers that are missing taken for wrong ones, or if `hopeful` for right ones."""
        repeats = self._pair.repeats
        sums = self._sums.get(metric, self._sums["accuracy"])
        if hopeful:
            sums = [right + repeats - graded for right, graded in zip(sums, self._graded, strict=True)]
        if metric in self._sums:
            return [right / repeats for right in sums]
        return [pass_at(int(metric.removeprefix("pass@")), round(right), repeats) for right in sums]

    def _score(self, metric: str, outcomes: dict[str, int], *, withheld: bool) -> Score:
        values, rows = self._by_row(metric, hopeful=False), self._pair.rows
        least = 100 * math.fsum(values) / rows
        most = 100 * math.fsum(self._by_row(metric, hopeful=True)) / rows if withheld else least
        return Score(
            model=self._pair.model,
            dataset=self._pair.dataset,
            version=self._pair.version,
            metric=metric,
            mode="ll" if self._dataset.ranks_choices else "gen",
            value=None if withheld else least,
            value_bounds=[least, most] if withheld else None,
            # Over rows: the repeats of one row are no independent evidence.
            stderr=None if withheld or rows < 2 else 100 * stdev(values) / math.sqrt(rows),
            rows=rows,
            repeats=self._pair.repeats,
            outcomes=outcomes,
        )
