"""Counters for the fleet, which only grow, and for each run, which are dropped with the run."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from evalfleet.control.monitoring import catalog, gauges, transitions
from evalfleet.control.monitoring.catalog import Quantity, Tally
from evalfleet.control.resources.base import Resources, RunKey, run_key_of
from evalfleet_api.evaltask import EvalTask, EvalTaskStatus


@dataclass
class _RunTotals:
    uid: str
    # GPU-seconds are counted up to this time, and the run has held `gpus` since.
    metered_at: float
    gpus: int = 0
    totals: defaultdict[tuple[Quantity, str], float] = field(default_factory=lambda: defaultdict(float))
    # For each task: the attempt and the count at which it last stalled.
    stalled_at: dict[str, tuple[int, int]] = field(default_factory=dict)


class Counters:
    def __init__(self, resources: Resources, clock: Callable[[], float]) -> None:
        self.fleet: defaultdict[tuple[Quantity, str], float] = defaultdict(float)
        self._resources = resources
        self._clock = clock
        self._runs: dict[RunKey, _RunTotals] = {}

    def totals(self, key: RunKey) -> Tally:
        own = self._runs.get(key)
        return own.totals if own else {}

    def task_changed(self, task: EvalTask, after: EvalTaskStatus) -> None:
        before, own = task.status, self._totals_of(run_key_of(task))
        if own and own.uid != gauges.owner_of(task):
            own = None
        self._add(own, transitions.of_task(before, after))
        # A restarted controller times a stall again, and would report the same one twice.
        stalled_at, uid = own.stalled_at if own else {}, task.metadata.uid
        if before.stalled:
            stalled_at[uid] = _position(before)
        if transitions.stalls(before, after) and stalled_at.get(uid) != _position(before):
            self._add(own, {(catalog.STALLS, ""): 1})
        if after.phase != "Running":
            stalled_at.pop(uid, None)

    def meter(self, key: RunKey) -> None:
        """Call this whenever the run or its tasks may have changed, since a deletion writes no status."""
        own, run = self._totals_of(key), self._resources.run(key)
        if own and run:
            self._add_gpu_seconds(own)
            own.gpus = gauges.gpus_held(run, self._resources.tasks(key))

    def meter_all(self) -> None:
        """A hung task holds its GPUs without any write, so each scrape brings the count up to date."""
        for key in list(self._runs):
            if own := self._totals_of(key):
                self._add_gpu_seconds(own)

    def _totals_of(self, key: RunKey) -> _RunTotals | None:
        """The counters of the run that has this name now. Those of an earlier run are closed."""
        run, own = self._resources.run(key), self._runs.get(key)
        if own and (run is None or run.metadata.uid != own.uid):
            self._add_gpu_seconds(self._runs.pop(key))
        if run and key not in self._runs:
            self._runs[key] = _RunTotals(run.metadata.uid, self._clock())
        return self._runs.get(key)

    def _add_gpu_seconds(self, own: _RunTotals) -> None:
        now = self._clock()
        self._add(own, {(catalog.GPU_SECONDS, ""): own.gpus * (now - own.metered_at)})
        own.metered_at = now

    def _add(self, own: _RunTotals | None, tally: Tally) -> None:
        for series, amount in tally.items():
            self.fleet[series] += amount
            if own:
                own.totals[series] += amount


def _position(status: EvalTaskStatus) -> tuple[int, int]:
    return status.attempt, status.state.done if status.state else 0
