"""From the lines of one model on one dataset to its scores."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from evalfleet_api.datasets import Dataset
from evalfleet_api.summary import Outcome, Score
from evalfleet_api.text import count
from evalfleet_task.grading import estimates
from evalfleet_task.store.plans import PlannedPair
from evalfleet_task.store.results import NOT_ANSWERED, Result

PASS_AT = "pass@"

# Above this share of answers, a score says more about the prompt or the settings than about the model.
_DOUBTFUL_SHARE = 0.1


def line_metrics(metrics: Sequence[str]) -> list[str]:
    """Those that a single answer has. pass@k counts the answers that are correct."""
    return [metric for metric in metrics if not metric.startswith(PASS_AT)]


class Tally:
    def __init__(self, dataset: Dataset, pair: PlannedPair) -> None:
        self._dataset = dataset
        self._pair = pair
        # By row, over its repeats.
        self._sums = {metric: [0.0] * pair.rows for metric in line_metrics(pair.metrics)}
        self._weights = {metric: [1.0] * pair.rows for metric in pair.metrics}
        self._graded = [0] * pair.rows
        self._correct = [0] * pair.rows
        self._subsets: defaultdict[str, list[int]] = defaultdict(list)
        # By subset, and under None for the whole dataset.
        self._outcomes: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        self._rows: dict[str, set[int]] = {"error": set(), "rejected": set()}
        self._first: dict[str, str] = {}
        self._cut_off = self._empty = 0

    def add_outcome(self, index: int, outcome: str, error: str | None = None) -> None:
        self._outcomes[None][outcome] += 1
        if error is not None:
            self._rows[outcome].add(index)
            self._first.setdefault(outcome, f"row {index}: {error}")

    def add(self, line: Mapping[str, Any]) -> None:
        index = line["index"]
        self.add_outcome(index, line["outcome"], line.get("error"))
        if (subset := line["subset"]) is not None:
            self._outcomes[subset][line["outcome"]] += 1
            self._subsets[subset] += [index] * (line["repeat"] == 0)
        self._graded[index] += "error" not in line
        self._correct[index] += line["outcome"] == "correct"
        self._cut_off += line["finishReason"] == "length"
        self._empty += line["finishReason"] == "stop" and not line["output"].strip()
        for metric, sums in self._sums.items():
            sums[index] += line["scores"][metric] or 0
            self._weights[metric][index] = line.get("weights", {}).get(metric, 1)

    def result(self, problem: str | None = None) -> Result:
        """The whole dataset comes first, and then each subset."""
        problem = problem or self.problem()
        scores = self._scores(None, range(self._pair.rows), withheld=problem is not None)
        lacking = self._rows["error"] | self._rows["rejected"]
        for subset, rows in self._subsets.items():
            scores += self._scores(
                subset, rows, withheld=problem is not None and not lacking.isdisjoint(rows)
            )
        return Result(
            fingerprint=self._pair.fingerprint, scores=scores, problem=problem, warnings=self._warnings()
        )

    def problem(self) -> str | None:
        """Why the rows that were added allow no score."""
        rows, allowed = count(self._pair.rows, "row"), self._dataset.max_rejected or 0
        if errors := len(self._rows["error"]):
            lack = "answer or no verdict" if self._dataset.judge else "answer"
            return f"{errors:,} of {rows} got no {lack} ({self._first.get('error', NOT_ANSWERED)})"
        if (rejected := len(self._rows["rejected"])) > allowed:
            first = self._first["rejected"]
            return f"{rejected:,} of {rows} were rejected, and maxRejected allows {allowed} ({first})"
        return None

    def _warnings(self) -> list[str]:
        answers = self._pair.rows * self._pair.repeats
        doubts = {
            "ran into maxTokens": self._cut_off,
            "were empty": self._empty,
            "held nothing that the scorer could read": self._outcomes[None]["unparsed"],
        }
        rejected = self._rows["rejected"] if self.problem() is None else ()
        zeros = (
            [f"{count(len(rejected), 'rejected row')} counted as zero ({self._first['rejected']})"]
            if rejected
            else []
        )
        return zeros + [
            f"{number:,} of {count(answers, 'answer')} {words}"
            for words, number in doubts.items()
            if number > _DOUBTFUL_SHARE * answers
        ]

    def _by_row(self, metric: str, rows: Sequence[int], *, hopeful: bool) -> list[float]:
        """With the answers that are missing taken for wrong ones, or if `hopeful` for right ones."""
        repeats = self._pair.repeats
        missing = (repeats - self._graded[row] if hopeful else 0 for row in rows)
        if metric in self._sums:
            sums = self._sums[metric]
            return [(sums[row] + more) / repeats for row, more in zip(rows, missing, strict=True)]
        k = int(metric.removeprefix(PASS_AT))
        return [
            estimates.pass_at(k, self._correct[row] + more, repeats)
            for row, more in zip(rows, missing, strict=True)
        ]

    def _scores(self, subset: str | None, rows: Sequence[int], *, withheld: bool) -> list[Score]:
        """Rows that were never added count as errors, so that none leaves the denominator."""
        counted, foreign = (
            self._outcomes[subset],
            ("correct", "wrong") if self._pair.is_graded else ("scored",),
        )
        outcomes = {name: counted[name] for name in get_args(Outcome) if name not in foreign}
        outcomes["error"] += len(rows) * self._pair.repeats - counted.total()
        scores = []
        for metric in self._pair.metrics:
            values, weights = (
                self._by_row(metric, rows, hopeful=False),
                [self._weights[metric][row] for row in rows],
            )
            least = estimates.percent(values, weights)
            most = estimates.percent(self._by_row(metric, rows, hopeful=True), weights) if withheld else least
            # Over rows: the repeats of one row are no independent evidence.
            error = None if withheld else estimates.standard_error(values, weights)
            scores.append(
                Score(
                    model=self._pair.model,
                    dataset=self._pair.dataset,
                    subset=subset,
                    version=self._pair.version,
                    metric=metric,
                    mode="ll" if self._dataset.ranks_choices else "gen",
                    value=None if withheld else least,
                    value_bounds=[least, most] if withheld else None,
                    stderr=error,
                    rows=len(rows),
                    repeats=self._pair.repeats,
                    outcomes=outcomes,
                )
            )
        return scores
