"""The requests that one model must still answer for one dataset, in one round."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.reports import PairReport
from evalfleet_store import jsonl
from evalfleet_store.experiment import Pair
from evalfleet_store.plans import PlannedRow, encode_pending
from evalfleet_store.requests import Request, prompt_text
from evalfleet_task.planning.balance import Pending, balance
from evalfleet_task.planning.costs import RowCost, row_cost
from evalfleet_task.planning.prompts import Rendered
from evalfleet_task.planning.reuse import KnownAnswers, Lookup


class PendingRow(NamedTuple):
    rendered: Rendered
    requests: Sequence[Request]
    # If Infer is to run the row's program on from these requests: the evaluated model, and the row.
    episode: tuple[str, PlannedRow] | None = None


class Backlog:
    def __init__(self, known: KnownAnswers, pair: Pair, folder: str, explain: Callable[[str], str]) -> None:
        """`explain` says why a key has no answer."""
        self.pair = pair
        self.file = f"{folder}/{pair}/pending.jsonl.gz"
        self.lookup = Lookup(known, pair)
        self.costs: list[RowCost] = []
        self._storage = known.storage
        self._explain = explain
        self._keys: set[str] = set()
        self._reasons: Counter[str] = Counter()

    def add(self, requests: Iterable[Request]) -> list[Request]:
        """Counts them, and returns those that are neither answered nor added before."""
        new = []
        for request in requests:
            self._keys.add(request.key)
            if self.lookup.is_new(request.key):
                self._reasons[self._explain(request.key)] += 1
                new.append(request)
        return new

    def write(self, rows: Iterable[PendingRow], spec: EvalRunSpec) -> None:
        """Stores the list, and copies the answers that were found elsewhere."""
        if _cuts_by_tokens(spec):
            rows = sorted(rows, key=lambda row: prompt_text(row.rendered.prompt))
        before = None
        with jsonl.compressed_writer(self._storage, self.file) as write:
            for rendered, requests, episode in rows:
                write(encode_pending(requests, episode))
                self.costs.append(row_cost(rendered, before))
                before = rendered
        self.lookup.copy_borrowed()

    def report(self, **fields: Any) -> PairReport:
        return PairReport(
            model=self.pair.model,
            dataset=self.pair.dataset,
            requests=len(self._keys),
            from_station=self.lookup.from_station,
            pending_rows=len(self.costs),
            pending_requests=self._reasons.total(),
            pending_tokens=sum(cost.tokens for cost in self.costs),
            pending_because=dict(self._reasons),
            **fields,
        )


def with_pieces(pairs: Sequence[tuple[PairReport, list[RowCost]]], spec: EvalRunSpec) -> list[PairReport]:
    """One model's reports, with the cuts of the Size partitioner if it goes by tokens."""
    settings = spec.infer_partitioner
    if settings is None or not _cuts_by_tokens(spec):
        return [report for report, _ in pairs]
    pending = [
        Pending(report.dataset, spec.dataset(report.dataset).generates, costs) for report, costs in pairs
    ]
    cuts = balance(pending, settings.task_size, combine=settings.strategy != "split")
    return [report.model_copy(update={"pieces": cuts.get(report.dataset, [])}) for report, _ in pairs]


def _cuts_by_tokens(spec: EvalRunSpec) -> bool:
    return spec.infer_partitioner is not None and spec.infer_partitioner.cost == "Tokens"
