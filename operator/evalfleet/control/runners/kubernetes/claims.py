"""Finds the PersistentVolumeClaims that only one node can mount at a time."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from evalfleet.control.cluster.api import CLAIMS, Api

# A claim's access modes never change, but the claim can be recreated under the same name.
_REMEMBERED_SECONDS = 30


class Claims:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[tuple[str, str], tuple[float, set[str]]] = {}

    async def of_one_node(self, namespace: str, volumes: Iterable[Mapping[str, Any]]) -> list[str]:
        """Missing claims are left out. A pod waits for a missing claim, and its status says so."""
        found = set()
        for source in (volume.get("persistentVolumeClaim") for volume in volumes):
            if isinstance(source, dict) and isinstance(name := source.get("claimName"), str) and name:
                modes = await self._modes(namespace, name)
                if modes and not is_shared(modes, read_only=bool(source.get("readOnly"))):
                    found.add(name)
        return sorted(found)

    async def _modes(self, namespace: str, name: str) -> set[str] | None:
        now = time.monotonic()
        self._known = {key: item for key, item in self._known.items() if now - item[0] < _REMEMBERED_SECONDS}
        if known := self._known.get((namespace, name)):
            return known[1]
        claim = await self._api.get(CLAIMS, namespace, name)
        if claim is None:
            return None
        modes = set(claim["spec"]["accessModes"])
        self._known[namespace, name] = (now, modes)
        return modes


def is_shared(modes: set[str], *, read_only: bool) -> bool:
    return "ReadWriteMany" in modes or ("ReadOnlyMany" in modes and (read_only or len(modes) == 1))
