"""Where the metrics meet the controllers. All of it belongs to the event loop, as the caches do."""

import time
from collections import Counter as Multiset
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import get_args

from prometheus_client import (
    Counter,
    Histogram,
    generate_latest,
)
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from evalfleet.controllers.queue import PassResult, WorkQueue
from evalfleet.metrics import catalog, census, transitions
from evalfleet.metrics.catalog import Quantity, Tally
from evalfleet.metrics.ledger import Ledger
from evalfleet.metrics.process import process_registry
from evalfleet.resources.base import Resources, RunKey, key_of
from evalfleet_api.evalrun import EvalRun, EvalRunStatus
from evalfleet_api.evaltask import EvalTask, EvalTaskStatus
from evalfleet_api.work import Stage

_QUEUE_BUCKETS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)


class Metrics(Collector):
    def __init__(
        self,
        resources: Resources,
        queue: WorkQueue,
        all_runs: Callable[[], Iterable[EvalRun]],
        *,
        component: str,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """Give the controllers `self.resources`, or their writes are not counted."""
        self.resources: Resources = _Counted(resources, self)
        self._all_runs = all_runs
        self._ledger = Ledger(resources, clock)
        self._registry, self._count_pass = process_registry(queue, component)
        registry = self._registry
        self._queued = Histogram(
            "evalfleet_task_queue_duration_seconds",
            "How long attempts waited for a worker, GPUs and the scheduler.",
            ["stage"],
            buckets=_QUEUE_BUCKETS,
            registry=registry,
        )
        self._writes = Counter(
            "evalfleet_status_writes_total",
            "Statuses written. A change of reason counts as one of phase.",
            ["resource", "change"],
            registry=registry,
        )
        registry.register(self)
        self._start_at_zero()
        queue.on_pass = self.passed

    def render(self) -> bytes:
        """In Prometheus' text format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        self._ledger.meter_all()
        # The cache may hold two runs of one name for a while, and only one of them is current.
        keys = {key_of(run) for run in self._all_runs()}
        runs = census.by_priority(run for key in keys if (run := self.resources.run(key)))
        fleet: Multiset[tuple[Quantity, str]] = Multiset()
        tallies: dict[RunKey, Tally] = {}
        for run in runs:
            gauges = census.gauges(run, self.resources.tasks(key_of(run)))
            fleet.update(gauges)
            if len(tallies) < census.MAX_RUNS:
                tallies[key_of(run)] = {**gauges, **self._ledger.totals(key_of(run))}
        whole = {**fleet, **self._ledger.fleet}
        yield from (catalog.fleet_family(quantity, whole) for quantity in catalog.OF_THE_FLEET)
        yield from (catalog.run_family(quantity, tallies) for quantity in catalog.OF_A_RUN)
        yield from census.details(runs[: len(tallies)], runs[len(tallies) :])

    def passed(self, key: RunKey, seconds: float, result: PassResult) -> None:
        self._count_pass(key, seconds, result)
        # Every change asks for a pass, so the GPUs are followed, and runs forgotten, with nobody scraping.
        self._ledger.meter(key)

    def run_written(self, run: EvalRun, status: EvalRunStatus) -> None:
        self._writes.labels("EvalRun", transitions.change(run.status, status)).inc()
        self._ledger.add_to_fleet(transitions.of_run(run.status, status))

    def task_written(self, task: EvalTask, status: EvalTaskStatus) -> None:
        self._writes.labels("EvalTask", transitions.change(task.status, status)).inc()
        self._ledger.task_changed(task, status)
        if (seconds := transitions.seconds_queued(task, status)) is not None:
            self._queued.labels(task.spec.stage).observe(seconds)

    def _start_at_zero(self) -> None:
        """Or `increase` would miss the first event of each series."""
        for stage in get_args(Stage):
            self._queued.labels(stage)
        for change in get_args(transitions.Change):
            self._writes.labels("EvalRun", change)
            self._writes.labels("EvalTask", change)


class _Counted:
    """Resources that tell the metrics of each write of a status, once it has succeeded."""

    def __init__(self, inner: Resources, metrics: Metrics) -> None:
        self._inner = inner
        self._metrics = metrics

    def run(self, key: RunKey) -> EvalRun | None:
        return self._inner.run(key)

    def runs(self, namespace: str) -> Iterable[EvalRun]:
        return self._inner.runs(namespace)

    def tasks(self, key: RunKey) -> Sequence[EvalTask]:
        return self._inner.tasks(key)

    async def create_task(self, task: EvalTask) -> None:
        await self._inner.create_task(task)

    async def delete_task(self, task: EvalTask) -> None:
        await self._inner.delete_task(task)

    async def set_run_status(self, run: EvalRun, status: EvalRunStatus) -> None:
        await self._inner.set_run_status(run, status)
        self._metrics.run_written(run, status)

    async def set_task_status(self, task: EvalTask, status: EvalTaskStatus) -> None:
        await self._inner.set_task_status(task, status)
        self._metrics.task_written(task, status)
