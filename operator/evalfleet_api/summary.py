"""A run's scores: `summary_<time>.json`, the output of `-o json`, and the table made from them."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from evalfleet_api.schema import Record

Outcome = Literal["correct", "wrong", "scored", "unparsed", "truncated", "rejected", "error"]


class Score(Record):
    """One metric of one model on one dataset."""

    model: str = Field(description="The model's name.")
    dataset: str = Field(description="The dataset's name.")
    subset: str | None = Field(None, description="Absent for the whole dataset.")
    version: str = Field(description="A hash of the dataset's prompts, right answers and settings.")
    metric: str = Field(description="A dataset's primary metric comes first.")
    mode: Literal["gen", "ll"] = Field(description="Generation, or log-likelihood.")
    value: float | None = Field(None, description="From 0 to 100. Withheld while any row lacks an answer.")
    value_bounds: list[float] | None = Field(
        None, description="For a withheld value: the least and the most that it can become."
    )
    stderr: float | None = Field(None, description="The standard error of the value, over rows.")
    rows: int = Field(description="The number of rows.")
    repeats: int = Field(1, description="How often each row was asked.")
    outcomes: dict[str, int] = Field(description="How the rows ended. They add up to rows times repeats.")

    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=None if self.value_bounds else {"value_bounds"})


class Summary(Record):
    format_version: Literal[1] = 1
    complete: bool
    directory: str | None
    gates: list[dict[str, Any]] = []
    scores: list[Score] = []
    # Why scores are withheld, and what makes one doubtful.
    problems: list[str] = []
    warnings: list[str] = []

    def document(self) -> dict[str, Any]:
        """Unlike a resource, the file spells out its nulls."""
        fields = self.model_dump(mode="json", exclude={"scores"})
        return fields | {"scores": [score.document() for score in self.scores]}


def score_table(scores: Sequence[Score]) -> list[list[str]]:
    """A header, then a row for each dataset and metric, with a column for each model."""
    models = list(dict.fromkeys(score.model for score in scores))
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for score in scores:
        cells = rows.setdefault((score.dataset, score.version, score.metric, score.mode), {})
        cells[score.model] = "-" if score.value is None else f"{score.value:.2f}"
    body = [[*labels, *(cells.get(model, "-") for model in models)] for labels, cells in rows.items()]
    return [["dataset", "version", "metric", "mode", *models], *body]


def format_table(table: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
