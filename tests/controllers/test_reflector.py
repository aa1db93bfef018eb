"""Jobs and pods, as they come from an API server that the test plays."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio.client import Configuration

from evalfleet.control.cluster import reflector
from evalfleet.control.cluster.api import PODS, Api
from evalfleet.control.cluster.cache import Cache
from evalfleet.control.policy import Policy
from evalfleet.control.runners.base import Attempt, Queued
from evalfleet.control.runners.kubernetes.jobs import TaskImage
from evalfleet.control.runners.kubernetes.runner import KubernetesRunner
from support.world import World


def body(uid, version, **fields):
    return {"metadata": {"uid": uid, "resourceVersion": str(version)} | fields}


def page(version, *items, more=None):
    return [json.dumps({"metadata": {"resourceVersion": str(version), "continue": more}, "items": items})]


def event(change, item):
    return json.dumps({"type": change, "object": item}) + "\n"


async def mirrored(monkeypatch, *replies):
    """Each reply is a status, or pieces of text in which None cuts the connection."""
    monkeypatch.setattr(reflector, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(reflector, "_RECONNECT_SECONDS", 0)
    asked, done = [], asyncio.Event()

    async def answer(request):
        asked.append(request.query.get("resourceVersion") or request.query.get("continue") or "list")
        if len(asked) > len(replies):
            done.set()
            await asyncio.Future()
        reply = replies[len(asked) - 1]
        if isinstance(reply, int):
            return web.Response(status=reply)
        response = web.StreamResponse()
        await response.prepare(request)
        for piece in reply:
            if piece is None:
                request.transport.close()
            else:
                await response.write(piece.encode())
                await asyncio.sleep(0.01)
        return response

    app = web.Application()
    app.add_routes([web.get("/api/v1/pods", answer)])
    cache = Cache(lambda item: item["metadata"]["uid"], lambda _: "all", lambda _: None)
    async with TestServer(app) as server, Api(Configuration(f"http://127.0.0.1:{server.port}")) as api:
        parts = [
            reflector.reflect(api, reflector.Watched(PODS, cache, "ours"), None, asyncio.Event()),
            done.wait(),
        ]
        ended, (left,) = await asyncio.wait(map(asyncio.create_task, parts), return_when="FIRST_COMPLETED")
        left.cancel()
        ended.pop().result()
    return asked, sorted(cache.all())


async def test_a_watch_goes_on_from_its_last_whole_event_without_another_listing(monkeypatch):
    added, torn = event("ADDED", body("c", 6)), event("ADDED", body("d", 10))
    assert await mirrored(
        monkeypatch,
        page(5, body("a", 1), more="next"),
        page(5, body("b", 2)),
        [added[:20], added[20:] + event("DELETED", body("a", 7))],
        429,
        503,
        [event("BOOKMARK", {"metadata": {"resourceVersion": "9"}}), torn[:20], None],
        [torn],
    ) == (["list", "next", "5", "7", "7", "7", "9", "10"], ["b", "c", "d"])


@pytest.mark.parametrize("refusal", [410, [event("ERROR", {"code": 410, "message": "too old"})]])
async def test_what_was_deleted_while_a_watch_was_too_far_behind_is_dropped(monkeypatch, refusal):
    first, second = page(5, body("a", 1), body("b", 2)), page(20, body("b", 2), body("c", 9))
    assert await mirrored(monkeypatch, first, refusal, 503, second) == (
        ["list", "5", "list", "list", "20"],
        ["b", "c"],
    )


def test_a_change_in_what_is_not_kept_asks_for_no_pass_and_still_outdates_earlier_versions():
    changes = []
    cache = Cache(lambda item: item["metadata"]["name"], lambda _: "all", changes.append)
    for version, name in [(1, "same"), (3, "same"), (2, "late")]:
        cache.put(body("uid", version, name=name))
    assert (changes, cache.all()) == (["same"], ["same"])


@pytest.mark.parametrize(("age", "process"), [(0, None), (60, "pod")])
async def test_a_starting_pod_is_named_only_once_it_is_slow(age, process):
    attempt = Attempt.current((await World().settle()).tasks()[0])
    attempt = Attempt(attempt.task.model_copy(update={"status": type(attempt.task.status)()}), attempt.name)
    jobs = Cache(lambda job: job, lambda _: attempt.task.metadata.uid, lambda _: None)
    pods = Cache(
        lambda pod: pod,
        lambda _: (attempt.task.metadata.namespace, attempt.task.metadata.name),
        lambda _: None,
    )
    jobs.put(body("job", 1, name=attempt.name) | {"spec": {}})
    created = datetime.now(UTC) - timedelta(seconds=age)
    pods.put(
        body(
            "pod",
            2,
            name="pod",
            creationTimestamp=created.isoformat(),
            ownerReferences=[{"uid": "job", "controller": True}],
        )
    )
    runner = KubernetesRunner(None, jobs, pods, TaskImage("image"), 10, Policy())
    assert await runner.poll([attempt]) == {attempt.name: Queued(process=process)}
