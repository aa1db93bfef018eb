"""Counters for the fleet, which only grow, and for each run, which are dropped with the run."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from evalfleet.control.monitoring import catalog, gauges, transitions
from evalfleet.control.monitoring.catalog import Quantity, Tally
from evalfleet.control.resources.base import Resources, RunKey, run_key_of
from evalfleet_api.evaltask import EvalTask, EvalTaskStatus


@dataclass
class _Account:
    uid: str
    # GPU-seconds are counted up to this time, and the run has held `gpus` since.
    metered_at: float
    gpus: int = 0
    totals: defaultdict[tuple[Quantity, str], float] = field(default_factory=lambda: defaultdict(float))
    # For each task: the attempt and the count at which it last stalled.
    stalled_at: dict[str, tuple[int, int]] = field(default_factory=dict)


class Ledger:
    def __init__(self, resources: Resources, clock: Callable[[], float]) -> None:
        self.fleet: defaultdict[tuple[Quantity, str], float] = defaultdict(float)
        self._resources = resources
        self._clock = clock
        self._accounts: dict[RunKey, _Account] = {}

    def totals(self, key: RunKey) -> Tally:
        account = self._accounts.get(key)
        return account.totals if account else {}

    def add_to_fleet(self, tally: Tally) -> None:
        self._add(None, tally)

    def task_changed(self, task: EvalTask, after: EvalTaskStatus) -> None:
        before, account = task.status, self._account(run_key_of(task))
        if account and account.uid != gauges.owner_of(task):
            account = None
        self._add(account, transitions.of_task(before, after))
        # A restarted controller times a stall again, and would report the same one twice.
        stalled_at, uid = account.stalled_at if account else {}, task.metadata.uid
        if before.stalled:
            stalled_at[uid] = _position(before)
        if transitions.stalls(before, after) and stalled_at.get(uid) != _position(before):
            self._add(account, {(catalog.STALLS, ""): 1})
        if after.phase != "Running":
            stalled_at.pop(uid, None)

    def meter(self, key: RunKey) -> None:
        """Call this whenever the run or its tasks may have changed, since a deletion writes no status."""
        account, run = self._account(key), self._resources.run(key)
        if account and run:
            self._charge(account)
            account.gpus = gauges.gpus_held(run, self._resources.tasks(key))

    def meter_all(self) -> None:
        """A hung task holds its GPUs without any write, so each scrape brings the count up to date."""
        for key in list(self._accounts):
            if account := self._account(key):
                self._charge(account)

    def _account(self, key: RunKey) -> _Account | None:
        """The counters of the run that has this name now. Those of an earlier run are closed."""
        run, account = self._resources.run(key), self._accounts.get(key)
        if account and (run is None or run.metadata.uid != account.uid):
            self._charge(self._accounts.pop(key))
        if run and key not in self._accounts:
            self._accounts[key] = _Account(run.metadata.uid, self._clock())
        return self._accounts.get(key)

    def _charge(self, account: _Account) -> None:
        now = self._clock()
        self._add(account, {(catalog.GPU_SECONDS, ""): account.gpus * (now - account.metered_at)})
        account.metered_at = now

    def _add(self, account: _Account | None, tally: Tally) -> None:
        for series, amount in tally.items():
            self.fleet[series] += amount
            if account:
                account.totals[series] += amount


def _position(status: EvalTaskStatus) -> tuple[int, int]:
    return status.attempt, status.state.done if status.state else 0
