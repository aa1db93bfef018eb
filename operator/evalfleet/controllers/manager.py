"""Both controllers on one queue. A run's passes never overlap, so they need no locks between them."""

from evalfleet.controllers.queue import Reconcile, WorkQueue
from evalfleet.controllers.resources import Resources, RunKey
from evalfleet.controllers.runs import BridgeTrouble, RunController
from evalfleet.controllers.scheduler import Site
from evalfleet.controllers.tasks import TaskController
from evalfleet.runners.base import Runner

_WORKERS = 8


async def serve(
    queue: WorkQueue,
    resources: Resources,
    runner: Runner,
    site: Site,
    *,
    bridge_trouble: BridgeTrouble = lambda *_: None,
    also: Reconcile | None = None,
) -> None:
    """Runs until it is cancelled. `also` ends each pass."""
    runs, tasks = RunController(resources, site, bridge_trouble), TaskController(resources, runner)

    async def reconcile(key: RunKey) -> float | None:
        delays: list[float | None] = []
        try:
            delays.append(await runs.reconcile(key))
        finally:
            # Trouble with one write of the run must not leave its running tasks unattended.
            delays.append(await tasks.reconcile(key))
        if also:
            delays.append(await also(key))
        return min((delay for delay in delays if delay is not None), default=None)

    await queue.serve(reconcile, _WORKERS)
