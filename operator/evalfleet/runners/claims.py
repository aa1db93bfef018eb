"""Claims that only one node can mount at a time, and how their pods are kept together."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from evalfleet.cluster.api import CLAIMS, Api

_SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}
# A claim's modes never change, but it can be made again under its name.
_REMEMBERED_SECONDS = 30


class Claims:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[tuple[str, str], tuple[float, bool]] = {}

    async def of_one_node(self, namespace: str, volumes: Iterable[Mapping[str, Any]]) -> list[str]:
        """A claim that is missing is not among them. Its pod waits for it, and says so."""
        sources = (volume.get("persistentVolumeClaim") for volume in volumes)
        names = {source.get("claimName") for source in sources if isinstance(source, dict)}
        return [
            name
            for name in sorted(name for name in names if name and isinstance(name, str))
            if await self._is_of_one_node(namespace, name)
        ]

    async def _is_of_one_node(self, namespace: str, name: str) -> bool:
        now = time.monotonic()
        self._known = {key: item for key, item in self._known.items() if now - item[0] < _REMEMBERED_SECONDS}
        if known := self._known.get((namespace, name)):
            return known[1]
        claim = await self._api.get(CLAIMS, namespace, name)
        if claim is None:
            return False
        found = _SHARED_MODES.isdisjoint(claim["spec"]["accessModes"])
        self._known[namespace, name] = (now, found)
        return found
