"""A plain client for the rig's API server, which shares no code with the operator's."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager

import aiohttp
import yaml

NAMESPACE = "fleet"
CORE = f"/api/v1/namespaces/{NAMESPACE}"
JOBS = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"
RUNS = f"/apis/evalfleet.dev/v1alpha1/namespaces/{NAMESPACE}/evalruns"
TASKS = f"/apis/evalfleet.dev/v1alpha1/namespaces/{NAMESPACE}/evaltasks"

_IN_FLIGHT = 16


class CheckError(Exception):
    """The work was not done right, so its figures mean nothing."""


def require(holds, what):
    if not holds:
        raise CheckError(what)


class Client:
    def __init__(self, session):
        self._session = session
        self._slots = asyncio.Semaphore(_IN_FLIGHT)

    async def call(self, method, path, body=None, **query):
        return json.loads(await self.text(method, path, body, **query))

    async def text(self, method, path, body=None, **query):
        headers = {"Content-Type": "application/strategic-merge-patch+json"} if method == "PATCH" else {}
        async with (
            self._slots,
            self._session.request(method, path, json=body, params=query, headers=headers) as response,
        ):
            text = await response.text()
        require(response.ok, f"{method} {path}: {text}")
        return text

    async def list(self, path, **query):
        return (await self.call("GET", path, **query))["items"]

    async def watch(self, path, **query):
        """Each object as it is, and again whenever it changes. The server hangs up on a slow reader."""
        query["resourceVersion"] = "0"
        while True:
            async with self._session.get(path, params=query | {"watch": "true"}) as response:
                require(response.ok, f"watching {path}: HTTP {response.status}")
                async for line in response.content:
                    event = json.loads(line)
                    require(event["type"] != "ERROR", f"watching {path}: {event['object']}")
                    query["resourceVersion"] = event["object"]["metadata"]["resourceVersion"]
                    yield event["object"]


@asynccontextmanager
async def connect(state):
    """`state` is the rig's folder."""
    config = yaml.safe_load((state / "kubeconfig").read_text())
    async with aiohttp.ClientSession(
        config["clusters"][0]["cluster"]["server"],
        headers={"Authorization": f"Bearer {config['users'][0]['user']['token']}"},
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=state / "api.crt")),
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=2**21,
    ) as session:
        yield Client(session)


def condition(body, kind):
    conditions = body.get("status", {}).get("conditions") or []
    return any(item["type"] == kind and item["status"] == "True" for item in conditions)
