"""Grading: from a row and its replies to a line of results, and from those lines to scores."""

import math
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from statistics import stdev
from typing import Any, Literal, get_args

from evalfleet_api import __version__
from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import PermanentError
from evalfleet_api.schema import Record
from evalfleet_api.summary import Outcome, Score
from evalfleet_api.text import count
from evalfleet_task.requests import Answer, Failure, Generated, Likelihood, prompt_text
from evalfleet_task.scorers import Grade, grade_ranking, grade_text
from evalfleet_task.store.experiment import Pair, read_record
from evalfleet_task.store.plans import PlannedPair, PlannedRow, Refusal
from evalfleet_task.store.storage import Storage

_NOT_ANSWERED = "no answer is stored for this prompt and these settings"
# Above this share of rows, a score says more about the prompt or the settings than about the model.
_DOUBTFUL_SHARE = 0.1


class Result(Record):
    """`results/<model>/<dataset>.json`, which also has each metric as a number at its top level."""

    format_version: Literal[1] = 1
    fingerprint: str
    scored_by: str = __version__
    scores: list[Score]
    # Why the scores are withheld.
    problem: str | None = None
    warnings: list[str]

    def document(self) -> dict[str, Any]:
        metrics = {score.metric: score.value for score in self.scores}
        return metrics | self.dump() | {"scores": [score.document() for score in self.scores]}


def result_file(pair: Pair) -> str:
    return f"results/{pair}.json"


def result_rows_file(pair: Pair) -> str:
    return f"results/{pair}.jsonl"


def discard_result(storage: Storage, pair: Pair) -> None:
    """Before a pair gains answers: its result will not be theirs, and must not pass for it after a kill."""
    storage.delete(result_file(pair))
    storage.delete(result_rows_file(pair))


def current_result(storage: Storage, pair: Pair, fingerprint: str) -> Result | None:
    """The stored result, unless it is damaged or belongs to other rows, weights or settings."""
    try:
        result = read_record(storage, result_file(pair), Result)
    except PermanentError:
        return None
    return result if result and result.fingerprint == fingerprint else None


def metric_names(dataset: Dataset) -> tuple[str, ...]:
    return ("accuracy", "accuracy_norm") if dataset.ranks_choices else ("accuracy",)


def grade_row(
    dataset: Dataset, row: PlannedRow, answers: Mapping[str, Answer], failures: Mapping[str, Failure]
) -> dict[str, Any]:
    """A line of `results/<model>/<dataset>.jsonl`."""
    line: dict[str, Any] = {"index": row.index, "id": row.id, "subset": None, "repeat": 0}
    line["prompt"] = prompt_text(row.prompt)
    if not isinstance(row.prompt, str):
        line["messages"] = row.prompt
    if row.choices:
        line["choices"] = row.choices
    if refusal := why_unanswered(row, answers, failures):
        kind, words = refusal
        nothing = dict.fromkeys(metric_names(dataset), 0 if kind == "rejected" else None)
        line |= {"logLikelihoods" if dataset.ranks_choices else "output": None, "finishReason": None}
        line |= {"usage": None, "extracted": None, "gold": row.gold}
        return line | {"outcome": kind, "scores": nothing, "error": words}
    replies = [answers[key] for key in row.keys]
    fields, grade = _rank(row, replies) if dataset.ranks_choices else _read(dataset, row, replies[0])
    outcome = _outcome(grade, cut_off=fields["finishReason"] == "length")
    scores = {name: int(value) if value in (0, 1) else value for name, value in grade.scores.items()}
    return (
        line | fields | {"extracted": grade.extracted, "gold": row.gold, "outcome": outcome, "scores": scores}
    )


class Tally:
    """Adds up the lines of one model on one dataset."""

    def __init__(self, dataset: Dataset, pair: PlannedPair) -> None:
        self._dataset = dataset
        self._pair = pair
        self._values: dict[str, list[float]] = {metric: [] for metric in metric_names(dataset)}
        self._outcomes: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self._cut_off = 0

    def add_outcome(self, index: int, outcome: str, error: str | None = None) -> None:
        self._outcomes[outcome] += 1
        if error is not None:
            self._first.setdefault(outcome, f"row {index}: {error}")

    def add(self, line: Mapping[str, Any]) -> None:
        self.add_outcome(line["index"], line["outcome"], line.get("error"))
        self._cut_off += line["finishReason"] == "length"
        for metric, values in self._values.items():
            values.append(line["scores"][metric] or 0)

    def result(self, problem: str | None = None) -> Result:
        """Rows that were never added count as errors, so that none leaves the denominator."""
        outcomes = {name: self._outcomes[name] for name in get_args(Outcome)}
        outcomes["error"] += self._pair.rows - self._outcomes.total()
        problem = problem or self.problem()
        scores = [self._score(metric, outcomes, withheld=problem is not None) for metric in self._values]
        return Result(
            fingerprint=self._pair.fingerprint, scores=scores, problem=problem, warnings=self._warnings()
        )

    def problem(self) -> str | None:
        """Why the rows that were added allow no score."""
        outcomes = self._outcomes
        rows, allowed = count(self._pair.rows, "row"), self._dataset.max_rejected or 0
        if errors := outcomes["error"]:
            return f"{errors:,} of {rows} got no answer ({self._first.get('error', _NOT_ANSWERED)})"
        if outcomes["rejected"] > allowed:
            return (
                f"{outcomes['rejected']:,} of {rows} were rejected, and maxRejected allows {allowed} "
                f"({self._first['rejected']})"
            )
        return None

    def _warnings(self) -> list[str]:
        doubts = {
            "ran into maxTokens": self._cut_off,
            "held nothing that the scorer could read": self._outcomes["unparsed"],
        }
        return [
            f"{number:,} of {count(self._pair.rows, 'answer')} {words}"
            for words, number in doubts.items()
            if number > _DOUBTFUL_SHARE * self._pair.rows
        ]

    def _score(self, metric: str, outcomes: dict[str, int], *, withheld: bool) -> Score:
        values, rows = self._values[metric], self._pair.rows
        least, unknown = math.fsum(values), outcomes["error"] + outcomes["rejected"]
        return Score(
            model=self._pair.model,
            dataset=self._pair.dataset,
            version=self._pair.version,
            metric=metric,
            mode="ll" if self._dataset.ranks_choices else "gen",
            value=None if withheld else 100 * least / rows,
            value_bounds=[100 * least / rows, 100 * (least + unknown) / rows] if withheld else None,
            stderr=None if withheld or rows < 2 else 100 * stdev(values) / math.sqrt(rows),
            rows=rows,
            outcomes=outcomes,
        )


def why_unanswered(
    row: PlannedRow, answers: Container[str], failures: Mapping[str, Failure]
) -> Refusal | None:
    if row.refusal:
        return row.refusal
    missing = [
        failures.get(key) or Failure(key, "error", _NOT_ANSWERED) for key in row.keys if key not in answers
    ]
    worst = min(missing, key=lambda failure: failure.kind != "error", default=None)
    return None if worst is None else (worst.kind, worst.message)


def _read(dataset: Dataset, row: PlannedRow, reply: Answer) -> tuple[dict[str, Any], Grade]:
    assert isinstance(reply, Generated)
    usage = {"promptTokens": reply.prompt_tokens, "outputTokens": reply.output_tokens}
    fields = {"output": reply.text, "finishReason": reply.finish_reason, "usage": usage}
    return fields, grade_text(dataset.effective_scorer, reply.text, row.gold, row.choices)


def _rank(row: PlannedRow, replies: Sequence[Answer]) -> tuple[dict[str, Any], Grade]:
    scored = [reply for reply in replies if isinstance(reply, Likelihood)]
    assert row.gold_choice is not None
    assert len(scored) == len(row.choices)
    values = [reply.log_likelihood for reply in scored]
    usage = {"promptTokens": scored[0].prompt_tokens, "outputTokens": sum(r.output_tokens for r in scored)}
    fields = {"logLikelihoods": values, "greedy": [r.greedy for r in scored], "finishReason": None}
    return fields | {"usage": usage}, grade_ranking(values, row.choices, row.gold_choice)


def _outcome(grade: Grade, *, cut_off: bool) -> str:
    if grade.extracted is None:
        return "truncated" if cut_off else "unparsed"
    return "correct" if grade.scores["accuracy"] == 1 else "wrong"
