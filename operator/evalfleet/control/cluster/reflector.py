"""Keeps a cache current by list and watch, like client-go's reflector.

Jobs and pods use this instead of kopf. They are large and change a dozen times for each task, and for every
event kopf holds the whole body in a worker and builds a context for handlers that we do not have.
"""

import asyncio
import logging
from typing import Any, NamedTuple

from evalfleet.control.cluster.api import Api, ApiError, Kind
from evalfleet.control.cluster.cache import Cache

_RETRY_SECONDS = 2
# After these errors our resource version is still valid, and a relist would only load a busy server.
_RESUMABLE = (None, 401, 429, 500, 502, 503)
# Prevents a busy loop against a server that ends every watch at once.
_RECONNECT_SECONDS = 0.1

log = logging.getLogger(__name__)


class Watched(NamedTuple):
    kind: Kind
    cache: Cache[Any]
    selector: str = ""


async def list_into(api: Api, watched: Watched, namespace: str | None) -> str:
    """Lists one namespace, or all, into the cache. Returns the resource version to watch from.

    Only one page is held at a time, since thousands of whole Jobs would double the process's memory.
    """
    uids = set()
    versions: list[str] = []
    async for page in api.pages(watched.kind, namespace, labelSelector=watched.selector):
        versions.append(page["metadata"]["resourceVersion"])
        for body in page["items"]:
            uids.add(body["metadata"]["uid"])
            watched.cache.put(body)
    watched.cache.keep_only(uids, versions[0], namespace)
    return versions[0]


async def reflect(api: Api, watched: Watched, namespace: str | None, listed: asyncio.Event) -> None:
    """Runs until cancelled. Sets `listed` once the cache is synced."""
    kind, cache, selector = watched
    version: str | None = None
    while True:
        try:
            if version is None:
                version = await list_into(api, watched, namespace)
                listed.set()
            async for change, body in api.watch(kind, namespace, version, labelSelector=selector):
                if change == "DELETED":
                    cache.remove(body["metadata"]["uid"])
                elif change != "BOOKMARK":
                    cache.put(body)
                version = body["metadata"]["resourceVersion"]
        except (ApiError, ConnectionError) as error:
            status = error.status if isinstance(error, ApiError) else None
            if status not in _RESUMABLE:
                version = None
            # 410 Gone is routine: our resource version has expired.
            level = logging.DEBUG if status == 410 else logging.WARNING
            log.log(level, "Watching %s failed, and is tried again: %s", kind.plural, error)
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            await asyncio.sleep(_RECONNECT_SECONDS)
