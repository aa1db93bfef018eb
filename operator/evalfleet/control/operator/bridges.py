"""The operator's view of bridges: whether each is alive, and when to stop waiting for one."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from evalfleet.control import names
from evalfleet.control.cluster.api import Body
from evalfleet.control.cluster.cache import Cache
from evalfleet.control.cluster.leases import holder_of
from evalfleet.control.controllers.queue import all_of
from evalfleet.control.resources.base import RunKey, about, run_key_of
from evalfleet.control.resources.cluster import ClusterResources
from evalfleet.control.resources.events import Event
from evalfleet_api.evaltask import EvalTask
from evalfleet_api.text import one_line

_USUAL_LEASE_SECONDS = 40
# How many Lease durations a deletion waits for a bridge that is down, and for one that is alive.
_PATIENCE_IF_AWAY = 3
_PATIENCE_IF_THERE = 15
# A Lease older than this cannot be explained by clock skew.
_CLEARLY_OLD_SECONDS = 600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BridgeLease:
    namespace: str
    bridge: str
    holder: str | None
    seconds: int
    # Measured on this process's clock, which need not agree with the bridge's.
    heard_at: float


class Bridges:
    def __init__(
        self,
        resources: ClusterResources,
        on_change: Callable[[RunKey], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.cache = Cache[BridgeLease](
            self._read, lambda item: (item.namespace, item.bridge), lambda _: None
        )
        self._resources = resources
        self._on_change = on_change
        self._clock = clock

    def trouble(self, namespace: str, bridge: str) -> str | None:
        lease = self._lease(namespace, bridge)
        if lease is None:
            return f"no bridge named {bridge} serves namespace {namespace}; start it, or mend runner.bridge"
        if lease.holder is None:
            return f"bridge {bridge} has been stopped; its jobs go on, and its tasks wait for it"
        if self._clock() - lease.heard_at > lease.seconds:
            return f"bridge {bridge} ({lease.holder}) no longer renews its Lease; its tasks wait for it"
        return None

    async def announce_changes(self) -> None:
        """Polls for bridges that come or go, because an expiring Lease causes no event."""
        before: dict[tuple[str, str], str | None] = {}
        while True:
            keys = [(item.namespace, item.bridge) for item in self.cache.all()]
            now = {key: self.trouble(*key) for key in keys}
            if changed := {key for key, _ in now.items() ^ before.items()}:
                for task in self._resources.task_cache.all():
                    if (task.metadata.namespace, task.spec.runner.bridge) in changed:
                        self._on_change(run_key_of(task))
            before = now
            await asyncio.sleep(1)

    async def release_finalizers(self, key: RunKey) -> float | None:
        """Removes the finalizers of deleted tasks that have waited too long for their bridge."""
        tasks = self._resources.tasks(key)
        waits = [
            (task, self._seconds_to_wait(task))
            for task in tasks
            if task.metadata.deleting and names.FINALIZER in task.metadata.finalizers
        ]
        await all_of(self._abandon(task) for task, seconds in waits if seconds <= 0)
        return min((seconds for _, seconds in waits if seconds > 0), default=None)

    def _seconds_to_wait(self, task: EvalTask) -> float:
        place = (task.metadata.namespace, task.spec.runner.bridge or "")
        is_there, lease = self.trouble(*place) is None, self._lease(*place)
        if not (is_there or task.status.active) or task.metadata.deletion_timestamp is None:
            return 0
        durations = _PATIENCE_IF_THERE if is_there else _PATIENCE_IF_AWAY
        patience = durations * (lease.seconds if lease else _USUAL_LEASE_SECONDS)
        return patience - (datetime.now(UTC) - task.metadata.deletion_timestamp).total_seconds()

    async def _abandon(self, task: EvalTask) -> None:
        runner = task.spec.runner
        if task.status.active:
            job = f"{runner.type} job {task.status.process or 'of unknown id'}"
            words = f"{job} may still run; bridge {runner.bridge} will cancel it when it can"
            log.warning("%s: %s", run_key_of(task), words, extra=about(run_key_of(task), task))
            await self._resources.emit_event(task, Event("OrphanedJob", words, is_warning=True))
        await self._resources.release(task)

    def _lease(self, namespace: str, bridge: str) -> BridgeLease | None:
        return next(iter(self.cache.group((namespace, bridge))), None)

    def _read(self, lease: Body) -> BridgeLease | None:
        metadata, spec = lease["metadata"], lease.get("spec", {})
        bridge = metadata.get("labels", {}).get(names.BRIDGE_LABEL, "")
        if metadata["name"] != names.lease_name(bridge) or not spec.get("renewTime"):
            return None
        age = (datetime.now(UTC) - datetime.fromisoformat(spec["renewTime"])).total_seconds()
        return BridgeLease(
            namespace=metadata["namespace"],
            bridge=bridge,
            holder=one_line(holder_of(lease) or "", 100) or None,
            seconds=spec.get("leaseDurationSeconds") or _USUAL_LEASE_SECONDS,
            heard_at=self._clock() - (age if age > _CLEARLY_OLD_SECONDS else 0),
        )
