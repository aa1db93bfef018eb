"""A node with no containers: it takes the pods that the scheduler binds to it, sets their status as a kubelet
would, and serves the API server the logs that their tasks would have written.
"""

import asyncio
import json
import socket
import ssl
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web
from fleet_client import CORE

from evalfleet_api.reports import PairReport, PlanReport, SummaryReport, pack
from evalfleet_api.states import MARK, DatasetState, TaskState, Usage
from evalfleet_api.summary import Score, Summary
from evalfleet_api.work import TaskFile

NAME = "node"
ROWS = 100
SCORE = 75.0

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_ACTIVITY = {"Plan": "planning", "Infer": "inferencing", "Eval": "evaluating", "Summarize": "summarizing"}


@dataclass
class Pod:
    name: str
    task: TaskFile
    began: float = field(default_factory=time.monotonic)
    began_at: str = field(default_factory=lambda: _now())
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    ended: float | None = None
    reads: int = 0


class Node:
    def __init__(self, client, state, seconds):
        """`seconds` is how long a pod of each stage runs. With None it runs until it is stopped."""
        self.pods = {}
        # Whether tasks answer a request each second, or are all in the middle of one long answer.
        self.answering = False
        self._client = client
        self._state = state
        self._seconds = seconds
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._pairs = {}

    @property
    def reads(self):
        return sum(pod.reads for pod in self.pods.values())

    async def register(self):
        room = {"cpu": "10000", "memory": "100Ti", "pods": "100000"}
        status = {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._listener.getsockname()[1]}},
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": _now()}],
        }
        await self._client.call("POST", "/api/v1/nodes", {"metadata": {"name": NAME}, "status": status})
        await self._client.call("PATCH", f"/api/v1/nodes/{NAME}", {"spec": {"taints": None}})
        await self._client.call("POST", _LEASES, {"metadata": {"name": NAME}})

    async def serve(self):
        """Runs until it is cancelled."""
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self._state / "api.crt", self._state / "api.key")
        app = web.Application()
        app.add_routes([web.get("/containerLogs/{namespace}/{pod}/task", self._log)])
        server = web.AppRunner(app, access_log=None)
        await server.setup()
        await web.SockSite(server, self._listener, ssl_context=tls).start()
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._stay_alive())
                async for body in self._client.watch(f"{CORE}/pods", fieldSelector=f"spec.nodeName={NAME}"):
                    name = body["metadata"]["name"]
                    if name not in self.pods:
                        file = body["metadata"]["annotations"]["evalfleet.dev/task-file"]
                        self.pods[name] = Pod(name, TaskFile.model_validate(json.loads(file)))
                        group.create_task(self._play(self.pods[name]))
        finally:
            await server.cleanup()

    async def _stay_alive(self):
        while True:
            renewal = {"spec": {"renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}}
            await self._client.call("PATCH", f"{_LEASES}/{NAME}", renewal)
            await asyncio.sleep(10)

    async def _play(self, pod):
        if manifest := pod.task.manifest:
            self._pairs[pod.task.run] = [
                (model["name"], item["name"]) for model in manifest["models"] for item in manifest["datasets"]
            ]
        await self._set_status(pod, "Pending", {"waiting": {"reason": "ContainerCreating"}})
        await self._set_status(pod, "Running", {"running": {"startedAt": pod.began_at}})
        seconds = self._seconds[pod.task.stage]
        await (pod.stop.wait() if seconds is None else asyncio.sleep(seconds))
        pod.ended = time.monotonic()
        end = {"exitCode": 0, "reason": "Completed", "startedAt": pod.began_at, "finishedAt": _now()}
        await self._set_status(pod, "Succeeded", {"terminated": end})

    async def _set_status(self, pod, phase, state):
        ready = phase == "Running"
        truths = {"Initialized": True, "PodReadyToStartContainers": ready}
        truths |= {"ContainersReady": ready, "Ready": ready}
        container = {
            "name": "task",
            "image": "evalfleet-task",
            "imageID": "",
            "ready": ready,
            "started": ready,
            "restartCount": 0,
            "state": state,
        }
        status = {
            "phase": phase,
            "startTime": pod.began_at,
            "conditions": [
                {"type": kind, "status": str(truth), "lastTransitionTime": _now()}
                for kind, truth in truths.items()
            ],
            "containerStatuses": [container],
        }
        await self._client.call("PATCH", f"{CORE}/pods/{pod.name}/status", {"status": status})

    async def _log(self, request):
        """A record for each second of the pod's life, as the state collector writes them."""
        pod = self.pods[request.match_info["pod"]]
        pod.reads += 1
        last = int((pod.ended or time.monotonic()) - pod.began)
        records = [
            self._working(pod, second) for second in range(last + 1)[-int(request.query["tailLines"]) :]
        ]
        if pod.ended:
            records.append(self._finished(pod, last))
        return web.Response(
            text="".join(f"{MARK}{item.model_dump_json(exclude_none=True)}\n" for item in records)
        )

    def _working(self, pod, second):
        done = 1 + second % (ROWS - 1) if self.answering else 1
        return _record(pod.task, _ACTIVITY[pod.task.stage], second, done)

    def _finished(self, pod, second):
        task, report = pod.task, None
        if task.stage == "Plan":
            report = pack(_plan(task, self._pairs[task.run]))
        elif task.stage == "Summarize":
            report = pack(_summary(task, self._pairs[task.run]))
        return _record(task, "finish", second, ROWS, report)


def _record(task, phase, second, done, report=None):
    logs = {name: f"logs/{task.stage.lower()}/{task.model}/{name}.out" for name in task.datasets}
    usage = Usage(answered=done, prompt_tokens=60 * done, output_tokens=200 * done)
    return TaskState(
        name=task.name,
        pid=7,
        phase=phase,
        elapsed_seconds=second,
        steps=second + 1,
        log=next(iter(logs.values()), None),
        datasets=[
            DatasetState(name=name, phase=phase, done=done, total=ROWS, elapsed_seconds=second, log=log)
            for name, log in logs.items()
        ],
        usage=usage if task.stage == "Infer" else None,
        report=report,
    )


def _plan(task, pairs):
    counts = dict.fromkeys(("rows", "requests", "pending_rows", "pending_requests"), ROWS)
    reports = [
        PairReport(model=model, dataset=dataset, pending_tokens=260 * ROWS, **counts)
        for model, dataset in pairs
    ]
    return PlanReport(experiment=task.experiment, pairs=reports)


def _summary(task, pairs):
    result = {"version": "1d7fe4", "metric": "accuracy", "mode": "gen", "value": SCORE, "rows": ROWS}
    outcomes = {"correct": int(SCORE), "wrong": ROWS - int(SCORE)}
    scores = [Score(model=model, dataset=dataset, outcomes=outcomes, **result) for model, dataset in pairs]
    summary = Summary(complete=True, directory=f"{task.work_dir}/{task.experiment}", scores=scores)
    return SummaryReport(file="summary/summary.json", summary=summary)


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
