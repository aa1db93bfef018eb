"""Keeps a cache current by list and watch, like client-go's reflector.

Jobs and pods use this instead of kopf. They are large and change a dozen times for each task, and for every
event kopf holds the whole body in a worker and builds a context for handlers that we do not have.
"""

import asyncio
import logging
from typing import Any

from evalfleet.control.cluster.api import Api, ApiError, Kind
from evalfleet.control.cluster.cache import Cache

_RETRY_SECONDS = 2
# After these errors our resource version is still valid, and a relist would only load a busy server.
_RESUMABLE = (None, 401, 429, 500, 502, 503)
# Prevents a busy loop against a server that ends every watch at once.
_RECONNECT_SECONDS = 0.1

log = logging.getLogger(__name__)


async def list_into(api: Api, kind: Kind, cache: Cache[Any], selector: str, namespace: str | None) -> str:
    """Lists one namespace, or all, into the cache. Returns the resource version to watch from.

    Only one page is held at a time, since thousands of whole Jobs would double the process's memory.
    """
    uids, versions = set(), []
    async for page in api.pages(kind, namespace, labelSelector=selector):
        versions.append(page.resource_version)
        for body in page.items:
            uids.add(body["metadata"]["uid"])
            cache.put(body)
    cache.keep_only(uids, versions[0], namespace)
    return versions[0]


class Reflector:
    def __init__(
        self, api: Api, kind: Kind, cache: Cache[Any], selector: str, namespace: str | None = None
    ) -> None:
        # Set once the cache is synced.
        self.listed = asyncio.Event()
        self._api = api
        self._kind = kind
        self._cache = cache
        self._selector = selector
        self._namespace = namespace
        self._version: str | None = None

    async def follow(self) -> None:
        while True:
            try:
                await self._follow_once()
            except (ApiError, ConnectionError) as error:
                status = error.status if isinstance(error, ApiError) else None
                if status not in _RESUMABLE:
                    self._version = None
                # 410 Gone is routine: our resource version has expired.
                level = logging.DEBUG if status == 410 else logging.WARNING
                log.log(level, "Watching %s failed, and is tried again: %s", self._kind.plural, error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def _follow_once(self) -> None:
        if self._version is None:
            self._version = await list_into(
                self._api, self._kind, self._cache, self._selector, self._namespace
            )
            self.listed.set()
        changes = self._api.watch(self._kind, self._namespace, self._version, labelSelector=self._selector)
        async for change, body in changes:
            if change == "DELETED":
                self._cache.remove(body["metadata"]["uid"])
            elif change != "BOOKMARK":
                self._cache.put(body)
            self._version = body["metadata"]["resourceVersion"]
