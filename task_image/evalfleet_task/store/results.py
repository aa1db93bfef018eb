"""The stored results of one model on one dataset."""

from collections.abc import Container, Mapping
from typing import Any, Literal

from evalfleet_api import __version__
from evalfleet_api.schema import Record
from evalfleet_api.summary import Score
from evalfleet_task.requests import Failure
from evalfleet_task.store.experiment import Pair, read_record
from evalfleet_task.store.formats import DamagedError
from evalfleet_task.store.plans import PlannedRow, Refusal
from evalfleet_task.store.storage import Storage

NOT_ANSWERED = "no answer is stored for this prompt and these settings"


class Result(Record):
    """`results/<model>/<dataset>.json`, with each metric of the whole dataset as a top-level number."""

    format_version: Literal[1] = 1
    fingerprint: str
    scored_by: str = __version__
    scores: list[Score]
    # Why the scores are withheld.
    problem: str | None = None
    warnings: list[str]

    def document(self) -> dict[str, Any]:
        metrics = {score.metric: score.value for score in self.scores if score.subset is None}
        return metrics | self.dump() | {"scores": [score.document() for score in self.scores]}


def result_file(pair: Pair) -> str:
    return f"results/{pair}.json"


def result_rows_file(pair: Pair) -> str:
    return f"results/{pair}.jsonl"


def discard_result(storage: Storage, pair: Pair) -> None:
    """Before a pair gains answers: its result will not be theirs, and must not pass for it after a kill."""
    discard_totals(storage, pair)
    storage.delete(result_rows_file(pair))


def discard_totals(storage: Storage, pair: Pair) -> None:
    # Read first, so that one of a newer format is refused.
    _stored_result(storage, pair)
    storage.delete(result_file(pair))


def current_result(storage: Storage, pair: Pair, fingerprint: str) -> Result | None:
    """The stored result, unless it is damaged or belongs to other rows, weights or settings."""
    result = _stored_result(storage, pair)
    return result if result and result.fingerprint == fingerprint else None


def _stored_result(storage: Storage, pair: Pair) -> Result | None:
    try:
        return read_record(storage, result_file(pair), Result)
    except DamagedError:
        return None


def why_unanswered(
    row: PlannedRow, answers: Container[str], failures: Mapping[str, Failure]
) -> Refusal | None:
    if row.refusal:
        return row.refusal
    missing = [
        failures.get(key) or Failure(key, "error", NOT_ANSWERED) for key in row.keys if key not in answers
    ]
    worst = min(missing, key=lambda failure: failure.kind != "error", default=None)
    return None if worst is None else (worst.kind, worst.message)
