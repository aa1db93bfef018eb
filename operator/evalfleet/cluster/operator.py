"""The operator: the run controller, and the task controller for the tasks that are pods."""

import asyncio
import gc
import logging
import socket
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from evalfleet import names
from evalfleet.cluster.api import (
    JOBS,
    LEASES,
    PODS,
    RUNS,
    TASKS,
    Api,
    Body,
    load_configuration,
)
from evalfleet.cluster.bridges import Bridges
from evalfleet.cluster.cache import Cache
from evalfleet.cluster.mirroring import Mirror
from evalfleet.cluster.resources import ClusterResources
from evalfleet.cluster.watching import Watched, Watches, until_one_ends
from evalfleet.controllers import manager
from evalfleet.controllers.queue import WorkQueue
from evalfleet.controllers.resources import run_key_of
from evalfleet.controllers.scheduler import Site
from evalfleet.metrics.collector import Metrics
from evalfleet.metrics.server import MetricsServer
from evalfleet.runners.jobs import TaskImage
from evalfleet.runners.kubernetes import KubernetesRunner
from evalfleet_api.evaltask import EvalTask

_OURS = ",".join(f"{name}={value}" for name, value in names.MANAGED_BY.items()) + f",{names.TASK_LABEL}"
# Of all runs together, where only their counts have moved.
_COUNT_WRITES_PER_SECOND = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    image: TaskImage
    kubeconfig: str | None = None
    context: str | None = None
    health_port: int | None = None
    metrics_listener: socket.socket | None = None
    progress_reads_per_second: float = 10


async def run_operator(options: Options) -> None:
    """Returns on SIGTERM or SIGINT, and raises if any part of the operator dies."""
    # Every event allocates hundreds of objects, and the collector would take a tenth of the CPU time.
    gc.freeze()
    gc.set_threshold(5000)
    async with Api(await load_configuration(options.kubeconfig, options.context)) as api:
        queue = WorkQueue()
        resources = ClusterResources(api, queue.add)
        metrics = Metrics(resources, queue, resources.run_cache.all, component="operator")

        def job_changed(job: Body) -> None:
            # A Job's own conditions follow its pod's end, when nobody waits for them any more.
            if (task := resources.task_cache.by_uid(_owner(job))) and not task.status.finished:
                queue.add(run_key_of(task))

        def pod_changed(pod: Body) -> None:
            if job := jobs.by_uid(_owner(pod)):
                job_changed(job)

        jobs, pods = Cache(_slim_job, _owner, job_changed), Cache(_slim_pod, _owner, pod_changed)
        bridges = Bridges(resources, queue.add)
        mirrors = [Mirror(api, JOBS, jobs, _OURS), Mirror(api, PODS, pods, _OURS)]
        watched = [
            Watched(LEASES, bridges.cache, names.BRIDGE_LABEL),
            Watched(TASKS, resources.task_cache),
            Watched(RUNS, resources.run_cache),
        ]
        watches = Watches(api, watched, options.kubeconfig, options.context)
        listed = asyncio.Event()

        def count_for_bridges(before: EvalTask, after: EvalTask) -> None:
            # So that one scrape has every run's series, wherever its tasks are.
            if after.spec.runner.bridge and after.status != before.status:
                metrics.task_written(before, after.status)

        resources.task_cache.on_update = count_for_bridges

        async def control() -> None:
            # With half a picture, a pass would start more tasks than the caps allow.
            for source in (watches.listed, *(mirror.listed for mirror in mirrors)):
                await source.wait()
            listed.set()
            log.info("Watching EvalRuns in all namespaces; tasks run %s", options.image.name)
            runner = KubernetesRunner(api, jobs, pods, options.image, options.progress_reads_per_second)
            await manager.serve(
                queue,
                metrics.resources,
                runner,
                Site("Kubernetes"),
                bridge_trouble=bridges.trouble,
                also=bridges.let_go,
                count_writes_per_second=_COUNT_WRITES_PER_SECOND,
                all_changes_are_announced=True,
            )

        parts = [*watches.parts(), *(mirror.follow() for mirror in mirrors)]
        parts += [bridges.announce_changes(), control()]
        if options.health_port is not None:
            parts.append(_serve_health(options.health_port, listed.is_set))
        if options.metrics_listener is not None:
            parts.append(
                MetricsServer(options.metrics_listener, metrics.render, listed.is_set).serve_for_ever()
            )
        await until_one_ends(parts)


async def _serve_health(port: int, is_ready: Callable[[], bool]) -> None:
    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if is_ready() else web.Response(status=503, text="listing\n")

    app = web.Application()
    app.add_routes([web.get("/healthz", alive), web.get("/readyz", ready)])
    server = web.AppRunner(app, access_log=None)
    await server.setup()
    try:
        await web.TCPSite(server, port=port).start()
        await asyncio.Future()
    finally:
        await server.cleanup()


def _owner(body: Body) -> str:
    """By uid, since anyone can copy a label or a name."""
    owners = body["metadata"].get("ownerReferences") or []
    return next((owner["uid"] for owner in owners if owner.get("controller")), "")


def _slim_metadata(body: Body) -> Body:
    kept = ("name", "namespace", "uid", "creationTimestamp", "deletionTimestamp", "ownerReferences")
    return {field: value for field, value in body["metadata"].items() if field in kept}


def _slim_job(job: Body) -> Body:
    status = {"conditions": job.get("status", {}).get("conditions")}
    return {
        "metadata": _slim_metadata(job),
        "spec": {"suspend": job["spec"].get("suspend")},
        "status": status,
    }


def _slim_pod(pod: Body) -> Body:
    status = pod.get("status", {})
    kept = {field: status[field] for field in ("phase", "reason", "message", "conditions") if field in status}
    states = [
        {"name": item["name"], "state": item.get("state", {})} for item in status.get("containerStatuses", [])
    ]
    return {"metadata": _slim_metadata(pod), "status": kept | {"containerStatuses": states}}
