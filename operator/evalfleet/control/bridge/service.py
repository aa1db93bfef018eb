"""The bridge process: the task controller, with the runners that its configuration offers."""

import logging
from pathlib import Path

from prometheus_client import generate_latest

from evalfleet.control import names
from evalfleet.control.bridge.admission import admit
from evalfleet.control.bridge.config import BridgeConfig
from evalfleet.control.bridge.finalizers import finalize_tasks, require_no_earlier_job
from evalfleet.control.bridge.lease import Leases
from evalfleet.control.bridge.metrics import BridgeMetrics
from evalfleet.control.bridge.state import identity
from evalfleet.control.cluster.api import RUNS, TASKS, Api, load_configuration
from evalfleet.control.cluster.lifecycle import until_one_ends
from evalfleet.control.cluster.reflector import Watched
from evalfleet.control.cluster.watching import Watches
from evalfleet.control.controllers.queue import WorkQueue
from evalfleet.control.controllers.tasks import TaskController
from evalfleet.control.monitoring.access import Port
from evalfleet.control.monitoring.server import MetricsServer
from evalfleet.control.resources.base import RunKey
from evalfleet.control.resources.cluster import ClusterResources
from evalfleet.control.runners.base import NotNowError, Pace
from evalfleet.control.runners.external.runner import ExternalRunner
from evalfleet.control.runners.gpu_pool import local_gpus
from evalfleet.control.schedulers.site import Schedulers
from evalfleet_api.evaltask import EvalTask
from evalfleet_store.ownership.locks import own

_WORKERS = 4

log = logging.getLogger(__name__)


async def run_bridge(config: BridgeConfig, metrics_port: Port | None) -> None:
    """Returns on SIGTERM or SIGINT. Jobs keep running, and the next bridge on this stateDir adopts them."""
    state, kubeconfig = config.path(config.state_dir), str(config.path(config.kubeconfig))
    state.mkdir(parents=True, exist_ok=True)
    with own(state):
        holder = identity(state)
        async with Api(await load_configuration(kubeconfig, config.context)) as api:
            bridge = _Bridge(config, api, state)
            leases = Leases(api, config.name, config.namespaces, holder, config.lease_seconds)
            watches = Watches(api, bridge.watched, kubeconfig, config.context, config.namespaces)
            try:
                await leases.acquire()
                async with bridge.runner:
                    parts = [*watches.parts(), leases.keep(), bridge.control(watches)]
                    if metrics_port is not None:
                        log.info("%s", metrics_port.describe())
                        server = MetricsServer(metrics_port, lambda: generate_latest(bridge.metrics.registry))
                        parts.append(server.serve_for_ever())
                    await until_one_ends(parts)
            finally:
                await leases.release()


class _Bridge:
    def __init__(self, config: BridgeConfig, api: Api, state: Path) -> None:
        self._config = config
        self._confinement = config.confinement()
        self._queue = WorkQueue()
        self._resources = resources = ClusterResources(api, self._queue.add)
        self.watched = [
            Watched(TASKS, resources.task_cache, f"{names.BRIDGE_LABEL}={config.name}"),
            Watched(RUNS, resources.run_cache),
        ]
        self.runner = ExternalRunner(
            root=config.root_path,
            scratch=state / "attempts",
            gpus=local_gpus() if config.runners.local else (),
            confinement=self._confinement,
            schedulers=Schedulers(config.runners, lambda *call: self.metrics.called(*call)),
            takes=lambda task: (
                task.spec.runner.bridge == config.name and task.spec.runner.type != "Kubernetes"
            ),
            on_change=self._queue.add,
            pace=Pace(interval_seconds=2, reads_per_second=config.progress_reads_per_second),
            admit=self._admit,
        )
        self.metrics: BridgeMetrics = BridgeMetrics(
            self._queue, resources.task_cache.all, lambda: self.runner.jobs
        )

    async def control(self, watches: Watches) -> None:
        # Before the caches are synced, every job whose task is not listed yet would be cancelled.
        await watches.until_synced()
        log.info(
            "Bridge %s serves %s, from %s",
            self._config.name,
            ", ".join(self._config.namespaces),
            self._config.root_path,
        )
        tasks = TaskController(self._resources, self.runner)

        async def reconcile(key: RunKey) -> float | None:
            try:
                return await tasks.reconcile(key)
            finally:
                await finalize_tasks(key, self._resources, self.runner)

        for job in self.runner.jobs:
            self._queue.add(job.key)
        await self._queue.serve(reconcile, _WORKERS)

    def _admit(self, task: EvalTask) -> None:
        config = self._config
        admit(task, config.runners, config.root_path, self._confinement)
        require_no_earlier_job(task, (job.record for job in self.runner.jobs))
        if len(self.runner.open_jobs) >= config.max_jobs:
            raise NotNowError(
                f"bridge {config.name} has as many jobs as its maxJobs allows ({config.max_jobs})"
            )
