"""The operator: kopf's watches feed the caches, and the controllers work from those.

The handlers only record what they see. kopf's own handlers would store a copy of every spec, add
finalizers, and write several times for each change.
"""

import asyncio
import logging
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import kopf
from aiohttp import web

from evalfleet import names
from evalfleet.cluster.api import JOBS, PODS, RUNS, TASKS, Api, ApiError, Body, Kind, load_configuration
from evalfleet.cluster.cache import Cache
from evalfleet.cluster.resources import ClusterResources
from evalfleet.controllers import manager
from evalfleet.controllers.queue import WorkQueue
from evalfleet.controllers.resources import run_key_of
from evalfleet.controllers.schedule import Site
from evalfleet.metrics.collector import Metrics
from evalfleet.metrics.server import MetricsServer
from evalfleet.runners.jobs import TaskImage
from evalfleet.runners.kubernetes import KubernetesRunner
from evalfleet_api.errors import PermanentError

_RELIST_SECONDS = 300
_RETRY_SECONDS = 5
_OURS = ",".join(f"{name}={value}" for name, value in names.MANAGED_BY.items()) + f",{names.TASK_LABEL}"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    image: TaskImage
    kubeconfig: str | None = None
    context: str | None = None
    health_port: int | None = None
    metrics_listener: socket.socket | None = None
    progress_reads_per_second: float = 10


@dataclass(frozen=True)
class _Watched:
    kind: Kind
    cache: Cache[Any]
    selector: str = ""


async def run_operator(options: Options) -> None:
    """Returns on SIGTERM or SIGINT, and raises if any part of the operator dies."""
    async with Api(await load_configuration(options.kubeconfig, options.context)) as api:
        queue = WorkQueue()
        resources = ClusterResources(api, queue.add)
        metrics = Metrics(resources, queue, resources.run_cache.all, component="operator")

        def job_changed(job: Body) -> None:
            if task := resources.task_cache.by_uid(_owner(job)):
                queue.add(run_key_of(task))

        def pod_changed(pod: Body) -> None:
            if job := jobs.by_uid(_owner(pod)):
                job_changed(job)

        jobs, pods = Cache(_slim_job, _owner, job_changed), Cache(_slim_pod, _owner, pod_changed)
        watched = [
            _Watched(PODS, pods, _OURS),
            _Watched(JOBS, jobs, _OURS),
            _Watched(TASKS, resources.task_cache),
            _Watched(RUNS, resources.run_cache),
        ]
        listed = asyncio.Event()

        async def control() -> None:
            # With half a picture, a pass would start more tasks than the caps allow.
            await listed.wait()
            log.info("Watching EvalRuns in all namespaces; tasks run %s", options.image.name)
            runner = KubernetesRunner(api, jobs, pods, options.image, options.progress_reads_per_second)
            await manager.serve(queue, metrics.resources, runner, Site("Kubernetes"))

        parts = [_watch(options, watched), _keep_listing(api, watched, listed), control()]
        if options.health_port is not None:
            parts.append(_serve_health(options.health_port, listed.is_set))
        if options.metrics_listener is not None:
            server = MetricsServer(options.metrics_listener, metrics.render, listed.is_set)
            parts.append(_serve_metrics(server))
        await _until_one_ends([asyncio.create_task(part) for part in parts])


async def _until_one_ends(parts: list[asyncio.Task[None]]) -> None:
    try:
        ended, _ = await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for part in parts:
            part.cancel()
        await asyncio.wait(parts, timeout=10)
    for part in ended:
        part.result()


async def _watch(options: Options, watched: list[_Watched]) -> None:
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.chunk_size = 500
    # Without these, a connection that has silently died is waited on for ever.
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 660
    settings.watching.connect_timeout = 30

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.ConnectionInfo:
        configuration = await load_configuration(options.kubeconfig, options.context)
        scheme, _space, token = (await configuration.get_api_key_with_prefix("BearerToken") or "").partition(
            " "
        )
        return kopf.ConnectionInfo(
            server=configuration.host,
            ca_path=configuration.ssl_ca_cert,
            insecure=not configuration.verify_ssl,
            scheme=scheme.capitalize() or None,
            token=token or None,
            certificate_path=configuration.cert_file,
            private_key_path=configuration.key_file,
            proxy_url=configuration.proxy,
        )

    for item in watched:
        kopf_selector = (item.kind.group, item.kind.version, item.kind.plural)
        kopf.on.event(*kopf_selector, id=item.kind.plural, registry=registry)(_recorder(item.cache))
        if item.selector:
            settings.watching.label_selectors[kopf_selector] = item.selector

    # Without an identity, kopf looks up the user's name, which an arbitrary UID lacks.
    identity: Any = "evalfleet"
    # kopf handles SIGTERM and SIGINT itself, and then returns.
    await kopf.operator(
        registry=registry,
        settings=settings,
        clusterwide=True,
        standalone=True,
        identity=identity,
    )


def _recorder(cache: Cache[Any]) -> Callable[..., Any]:
    async def record(event: Body, **_: Any) -> None:
        if event["type"] == "DELETED":
            cache.remove(event["object"]["metadata"]["uid"])
        else:
            cache.put(event["object"])

    return record


async def _keep_listing(api: Api, watched: list[_Watched], listed: asyncio.Event) -> None:
    """kopf says neither when its first listing is complete, nor what was deleted while it was away."""
    while True:
        try:
            for item in watched:
                item.cache.replace(await api.list(item.kind, None, labelSelector=item.selector))
        except (ApiError, ConnectionError) as error:
            if isinstance(error, ApiError) and error.status == 404 and not listed.is_set():
                raise PermanentError(
                    "the EvalRun and EvalTask CRDs are not installed; apply crds/"
                ) from error
            log.warning("Listing failed, and is tried again: %s", error)
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            listed.set()
            await asyncio.sleep(_RELIST_SECONDS)


async def _serve_metrics(server: MetricsServer) -> None:
    async with server.serving():
        await asyncio.Future()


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
