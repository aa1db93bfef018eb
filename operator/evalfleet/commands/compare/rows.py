"""One model's results on one dataset, as much of them as a comparison needs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalfleet_api.hashing import digest
from evalfleet_task.grading import estimates
from evalfleet_task.grading.scores import PASS_AT
from evalfleet_task.scorers.ranking import RankingScorer

_EXCERPT_LENGTH = 200


@dataclass(slots=True)
class Row:
    """With all its repeats."""

    index: int
    id: str
    subset: str | None
    gold: str
    # A hash of the prompt and the choices.
    asked: str
    # The prompt's end: its start is often the same examples on every row.
    excerpt: str
    weights: Mapping[str, float]
    # Of each repeat.
    scores: list[Mapping[str, float]] = field(default_factory=list)
    answers: list[str | None] = field(default_factory=list)
    # Where choices are ranked, each metric has an answer of its own.
    picks: Mapping[str, str] = field(default_factory=dict)
    failed: bool = False

    def said(self, metric: str) -> list[str | None]:
        return [self.picks[metric]] if metric in self.picks else self.answers


@dataclass(frozen=True)
class Results:
    model: str
    dataset: str
    # None for a file of rows that lies alone.
    version: str | None
    # With the primary one first.
    metrics: Sequence[str]
    rows: Sequence[Row]

    def value(self, row: Row, metric: str) -> float:
        """As the row counts in the summary."""
        if not metric.startswith(PASS_AT):
            return sum(scores[metric] for scores in row.scores) / len(row.scores)
        # An answer is correct with full marks in the primary metric, which may be a share.
        right = sum(scores[self.metrics[0]] == 1 for scores in row.scores)
        return estimates.pass_at(int(metric.removeprefix(PASS_AT)), right, len(row.scores))

    def by_identity(self) -> dict[tuple[str | None, str, int], Row]:
        """Rows that share an id are told apart by their order."""
        seen: Counter[tuple[str | None, str]] = Counter()
        rows = {}
        for row in self.rows:
            seen[row.subset, row.id] += 1
            rows[row.subset, row.id, seen[row.subset, row.id]] = row
        return rows


def add_line(rows: dict[int, Row], line: Mapping[str, Any], *, rejected_counts: bool) -> None:
    """Raises KeyError, TypeError or ValueError for what is no line of results."""
    row = rows.get(line["index"])
    if row is None:
        prompt = line["prompt"]
        row = rows[line["index"]] = Row(
            index=line["index"],
            id=str(line["id"]),
            subset=None if line["subset"] is None else str(line["subset"]),
            gold=str(line["gold"]),
            asked=digest([prompt, line.get("choices")]),
            excerpt=prompt if len(prompt) <= _EXCERPT_LENGTH else "..." + prompt[-_EXCERPT_LENGTH:],
            weights={metric: float(weight) for metric, weight in dict(line.get("weights", {})).items()},
        )
    failed = line["outcome"] == "error" or (line["outcome"] == "rejected" and not rejected_counts)
    scores = dict(line["scores"])
    if not failed and not all(0 <= score <= 1 for score in scores.values()):
        raise ValueError("a score is from 0 to 1")
    row.failed |= failed
    row.scores.append(scores)
    row.answers.append(None if line["extracted"] is None else str(line["extracted"])[:_EXCERPT_LENGTH])
    if line["extracted"] is not None and line.get("logLikelihoods") and line.get("choices"):
        row.picks = RankingScorer.picks(line["logLikelihoods"], line["choices"])
