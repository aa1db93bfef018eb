"""From the lines of one model on one dataset to its scores."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, get_args

from evalfleet_api.datasets import Dataset
from evalfleet_api.summary import Outcome, Score
from evalfleet_api.text import count
from evalfleet_store.plans import Plan, PlannedPair, PlannedRow
from evalfleet_store.results import Result
from evalfleet_task.grading import estimates
from evalfleet_task.grading.served import Served

PASS_AT = "pass@"

# Above this share of answers, a score says more about the prompt or the settings than about the model.
_DOUBTFUL_SHARE = 0.1


def line_metrics(metrics: Sequence[str]) -> list[str]:
    """Those that a single answer has. pass@k counts the answers that are correct."""
    return [metric for metric in metrics if not metric.startswith(PASS_AT)]


class Gaps:
    """The rows that have an error, were rejected or may be thinking, and whether they leave a score."""

    def __init__(self, dataset: Dataset, pair: PlannedPair) -> None:
        self._dataset = dataset
        self._pair = pair
        self._rows: dict[str, set[int]] = {"error": set(), "rejected": set(), "unmarked": set()}
        self._first: dict[str, str] = {}

    def add(self, index: int, outcome: str, why: str) -> None:
        self._rows[outcome].add(index)
        self._first.setdefault(outcome, f"row {index}: {why}")

    def are_among(self, rows: Sequence[int]) -> bool:
        return any(not lacking.isdisjoint(rows) for lacking in self._rows.values())

    def problem(self) -> str | None:
        """Why they allow no score."""
        rows, allowed = count(self._pair.rows, "row"), self._dataset.max_rejected or 0
        if errors := len(self._rows["error"]):
            lack = "answer or no verdict" if self._dataset.judge else "answer"
            return f"{errors:,} of {rows} got no {lack} ({self._first['error']})"
        if (rejected := len(self._rows["rejected"])) > allowed:
            first = self._first["rejected"]
            return f"{rejected:,} of {rows} were rejected, and maxRejected allows {allowed} ({first})"
        if unmarked := len(self._rows["unmarked"]):
            return (
                f"{unmarked:,} of {rows} may have got credit for thinking ({self._first['unmarked']}); set "
                "openAI.opensThinking to true or false and continue the experiment, which asks nothing again"
            )
        return None

    def warnings(self) -> list[str]:
        rejected = self._rows["rejected"]
        if not rejected or self.problem():
            return []
        return [f"{count(len(rejected), 'rejected row')} counted as zero ({self._first['rejected']})"]


class Tally:
    def __init__(self, plan: Plan, pair: PlannedPair, *, seems_opened: bool = False) -> None:
        """`seems_opened`: by its other replies, the server's template opens the model's thinking."""
        self._dataset = dataset = plan.spec.dataset(pair.dataset)
        self._pair = pair
        self._chat_template = plan.models[pair.model].chat_template if pair.model in plan.models else None
        self._model = Served(plan.spec.model(pair.model))
        self._judges = [Served(plan.spec.model(dataset.judge))] if dataset.judge else []
        # By row, over its repeats.
        self._sums = {metric: [0.0] * pair.rows for metric in line_metrics(pair.metrics)}
        self._weights = {metric: [1.0] * pair.rows for metric in pair.metrics}
        self._graded = [0] * pair.rows
        self._correct = [0] * pair.rows
        self._subsets: defaultdict[str, list[int]] = defaultdict(list)
        # By metric and subset, and under None for the whole dataset.
        self._outcomes: defaultdict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        self._gaps = Gaps(dataset, pair)
        self._seems_opened = seems_opened
        self.lines = self._cut_off = self._empty = self._only_calls = 0

    def add(self, line: Mapping[str, Any]) -> None:
        index, subset, outcome = line["index"], line["subset"], line["outcome"]
        self.lines += 1
        self._place(index, subset, line["repeat"])
        for metric in self._pair.metrics:
            own = outcome
            if outcome in ("correct", "wrong") and metric in self._sums:
                own = "correct" if line["scores"][metric] == 1 else "wrong"
            for part in {None, subset}:
                self._outcomes[metric, part][own] += 1
        self._model.add(line)
        for judge in self._judges:
            judge.add(line.get("judge", {}))
        if self._seems_opened and "unmarked" in line and any(line["scores"].values()):
            self._gaps.add(index, "unmarked", "it was cut off, and other replies begin inside thinking")
            return
        if "error" in line:
            self._gaps.add(index, outcome, line["error"])
        else:
            self._graded[index] += 1
        self._correct[index] += outcome == "correct"
        self._cut_off += line["finishReason"] == "length"
        if line["finishReason"] == "stop" and not line["output"].strip():
            self._only_calls += "toolCalls" in line
            self._empty += "toolCalls" not in line
        for metric, sums in self._sums.items():
            sums[index] += line["scores"][metric] or 0
            self._weights[metric][index] = line.get("weights", {}).get(metric, 1)

    def result(self) -> Result:
        for served in (self._model, *self._judges):
            if mixed := served.problem():
                return self._result(mixed, lambda _: True)
        return self._result(self._gaps.problem(), self._gaps.are_among)

    def ungraded(self, rows: Iterable[PlannedRow], why: str) -> Result:
        """Every row counts as an error, in the whole dataset and in its subset."""
        for row in rows if self._pair.subsets else ():
            self._place(row.index, row.subset, row.repeat)
        return self._result(why, lambda _: True)

    def _place(self, index: int, subset: str | None, repeat: int) -> None:
        if subset is not None and repeat == 0:
            self._subsets[subset].append(index)

    def _result(self, problem: str | None, has_gaps: Callable[[Sequence[int]], bool]) -> Result:
        """The whole dataset comes first, and then each subset. One without gaps keeps its score."""
        scores = self._scores(None, range(self._pair.rows), withheld=problem is not None)
        for subset, rows in self._subsets.items():
            scores += self._scores(subset, rows, withheld=problem is not None and has_gaps(rows))
        warnings = self._gaps.warnings() + self._doubts()
        warnings += [warning for served in (self._model, *self._judges) for warning in served.warnings()]
        return Result(fingerprint=self._pair.fingerprint, scores=scores, problem=problem, warnings=warnings)

    def _doubts(self) -> list[str]:
        answers = self._pair.rows * self._pair.repeats
        doubts = {
            "ran into maxTokens": self._cut_off,
            "were empty": self._empty,
            "held nothing that the scorer could read": self._outcomes[self._pair.metrics[0], None][
                "unparsed"
            ],
        }
        doubts = {words: number for words, number in doubts.items() if number > _DOUBTFUL_SHARE * answers}
        if self._only_calls:
            doubts["had no text, only calls of tools; see toolCalls in the rows"] = self._only_calls
        return [f"{number:,} of {count(answers, 'answer')} {words}" for words, number in doubts.items()]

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
        foreign = ("correct", "wrong") if self._pair.is_graded else ("scored",)
        is_part = self._pair.whole_rows is not None and (subset is None or self._dataset.limit is not None)
        scores = []
        for metric in self._pair.metrics:
            counted = self._outcomes[metric, subset]
            outcomes = {name: counted[name] for name in get_args(Outcome) if name not in foreign}
            outcomes["error"] += len(rows) * self._pair.repeats - counted.total()
            values = self._by_row(metric, rows, hopeful=False)
            weights = [self._weights[metric][row] for row in rows]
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
                    partial=is_part or None,
                    whole_rows=self._pair.whole_rows if subset is None else None,
                    chat_template=self._chat_template,
                    served_as=(subset is None and self._model.names) or None,
                    dropped_settings=self._model.dropped or None,
                    repeats=self._pair.repeats,
                    outcomes=outcomes,
                )
            )
        return scores
