"""Heartbeats in each run's status, which let a reader tell an unchanged status from a stale one.

Whoever may read the run can read them. Finished and suspended runs get none, and every other write of the
status also carries one.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from evalfleet.control.controllers.runs import BridgeTrouble
from evalfleet.control.resources.base import StaleError, key_of
from evalfleet.control.resources.cluster import ClusterResources
from evalfleet_api.evalrun import EvalRun, EvalRunStatus, Heartbeat

_MOVING_SECONDS = 10
# A run may wait in a queue for days, and shows no rate or estimate meanwhile.
_HELD_UP_SECONDS = 60

log = logging.getLogger(__name__)


def shortest_interval(status: EvalRunStatus) -> int | None:
    """None for a run that needs no heartbeat."""
    if status.phase is None or status.finished or status.reason == "Suspended":
        return None
    is_moving = status.reason == status.phase or (status.tasks and status.tasks.running)
    return _MOVING_SECONDS if is_moving else _HELD_UP_SECONDS


def is_due(status: EvalRunStatus, now: datetime) -> bool:
    last = status.heartbeat
    if shortest_interval(status) is None:
        return False
    # The difference can be negative, since the previous leader's clock may have been ahead.
    return last is None or abs((now - last.time).total_seconds()) >= (last.interval_seconds or 0)


class Heartbeats:
    def __init__(
        self,
        resources: ClusterResources,
        bridge_trouble: BridgeTrouble,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._resources = resources
        self._bridge_trouble = bridge_trouble
        self._clock = clock
        # How many runs have each shortest interval.
        self._runs: Counter[int | None] = Counter()

    def stamp(self, run: EvalRun, status: EvalRunStatus) -> EvalRunStatus:
        """Adds a heartbeat to a status that is about to be written."""
        shortest = shortest_interval(status)
        heartbeat = Heartbeat(
            time=self._clock().replace(microsecond=0),
            # One second or more for each run with this interval caps them at one write a second in total.
            interval_seconds=shortest and max(shortest, self._runs[shortest]),
            absent_bridges=sorted(self._absent_bridges(run)) or None,
        )
        return status.model_copy(update={"heartbeat": heartbeat})

    async def keep(self) -> None:
        while True:
            await self.write_those_due()
            await asyncio.sleep(1)

    async def write_those_due(self) -> None:
        runs = self._resources.run_cache.all()
        self._runs = Counter(shortest_interval(run.status) for run in runs)
        for key in [key_of(run) for run in runs if is_due(run.status, self._clock())]:
            # A controller may have written this status while the previous run's heartbeat was written.
            if (run := self._resources.run(key)) and is_due(run.status, self._clock()):
                try:
                    await self._resources.set_run_status(run, run.status)
                except (OSError, StaleError) as error:
                    log.debug("%s: no heartbeat: %s", key, error)
                    await asyncio.sleep(0.1)

    def _absent_bridges(self, run: EvalRun) -> Iterable[str]:
        tasks = self._resources.tasks(key_of(run))
        used = {task.spec.runner.bridge for task in tasks if not task.status.finished}
        return (name for name in used if name and self._bridge_trouble(run.metadata.namespace, name))
