"""A run's scores: `summary_<time>.json`, the output of `-o json`, and the table made from them."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field
from rich.cells import cell_len

from evalfleet_api.gates import GateResult
from evalfleet_api.schema import Record
from evalfleet_api.tables import cell_text

Outcome = Literal["correct", "wrong", "scored", "unparsed", "truncated", "rejected", "error"]
# Of scores and gates together. The API server takes 1.5 MiB for a run, with two copies of its spec.
MAX_STATUS_BYTES = 700_000


class Score(Record):
    """One metric of one model on one dataset, subset or summary group."""

    model: str = Field(description="The model's name.")
    dataset: str = Field(description="The name of the dataset or the group.")
    subset: str | None = Field(None, description="Absent for the whole dataset.")
    version: str = Field(description="A hash of the dataset's prompts, right answers and settings.")
    metric: str = Field(description="A dataset's primary metric comes first.")
    mode: Literal["gen", "ll", "mixed"] = Field(description="Generation, log-likelihood, or in a group both.")
    mean: Literal["Plain", "Weighted"] | None = Field(None, description="Only a group has it.")
    value: float | None = Field(None, description="From 0 to 100. Withheld while any row lacks an answer.")
    value_bounds: list[float] | None = Field(
        None, description="For a withheld value: the least and the most that it can become."
    )
    stderr: float | None = Field(None, description="The standard error of the value, over rows.")
    rows: int = Field(description="The number of rows.")
    repeats: int = Field(1, description="How often each row was asked. In a group, the least.")
    outcomes: dict[str, int] = Field(description="How the rows ended. They add up to rows times repeats.")

    @property
    def name(self) -> str:
        return self.dataset if self.subset is None else f"{self.dataset}/{self.subset}"

    def document(self) -> dict[str, Any]:
        absent = {field for field in ("value_bounds", "mean") if getattr(self, field) is None}
        return self.model_dump(mode="json", exclude=absent)


class Summary(Record):
    format_version: Literal[1] = 1
    complete: bool
    directory: str | None
    gates: list[GateResult] = Field([], fail_fast=True)
    scores: list[Score] = Field([], fail_fast=True)
    # Why scores are withheld, and what makes one doubtful.
    problems: list[str] = []
    warnings: list[str] = []

    @property
    def gates_passed(self) -> bool:
        return all(gate.passed for gate in self.gates)

    def document(self) -> dict[str, Any]:
        """Unlike a resource, the file spells out its nulls."""
        fields = self.model_dump(mode="json", exclude={"scores"})
        return fields | {"scores": [score.document() for score in self.scores]}


def foremost(scores: Sequence[Score], limit: int, beside: Sequence[GateResult] = ()) -> list[Score]:
    """Those that a status has room for: whole datasets and groups, then subsets."""
    room, chosen = MAX_STATUS_BYTES - sum(gate.stored_bytes() for gate in beside), []
    for score in sorted(scores, key=lambda score: score.subset is not None)[:limit]:
        if (room := room - score.stored_bytes()) < 0:
            break
        chosen.append(score)
    return chosen


def score_table(scores: Sequence[Score], *, errors: bool = False) -> list[list[str]]:
    """A header, then a row for each dataset, subset and metric, with a column for each model."""
    models = list(dict.fromkeys(score.model for score in scores))
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for score in scores:
        cell = "-" if score.value is None else f"{score.value:.2f}"
        if errors and score.stderr is not None:
            cell += f" ± {score.stderr:.2f}"
        rows.setdefault((score.name, score.version, score.metric, score.mode), {})[score.model] = cell
    body = [[*labels, *(cells.get(model, "-") for model in models)] for labels, cells in rows.items()]
    return [["dataset", "version", "metric", "mode", *models], *body]


def format_table(table: Sequence[Sequence[str]]) -> str:
    """For a terminal, in which a Chinese character takes two columns."""
    header, *body = ([cell_text(cell) for cell in row] for row in table)
    widths = [max(map(cell_len, column)) for column in zip(header, *body, strict=True)]
    rows = [header, ["-" * width for width in widths], *body]
    return "\n".join("  ".join(map(_padded, row, widths)).rstrip() for row in rows)


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - cell_len(cell))
