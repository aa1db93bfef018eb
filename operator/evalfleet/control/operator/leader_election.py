"""Leader election: of several operator replicas, only the holder of a Lease runs the controllers.

Clocks need not agree. A standby waits until the Lease has not changed for its whole duration, and a leader
that cannot renew stops well before that.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from evalfleet.control.cluster.api import LEASES, Api, ApiError, Body
from evalfleet.control.cluster.leases import held, holder_of
from evalfleet.control.cluster.lifecycle import Part, until_one_ends
from evalfleet_api.errors import PermanentError

log = logging.getLogger(__name__)


class LeaseLock(NamedTuple):
    namespace: str
    name: str
    # A container that restarts with the same identity takes its Lease back without waiting.
    identity: str


@dataclass(frozen=True)
class Timing:
    """In seconds. These are the values of Kubernetes' own controllers."""

    lease: int = 15
    renew_within: float = 10
    retry: float = 2


class LeaderElector:
    def __init__(self, api: Api, lock: LeaseLock, timing: Timing | None = None) -> None:
        """`api` must not be shared, or a renewal would queue behind the controllers' calls."""
        self._api = api
        self._lock = lock
        self._timing = timing or Timing()
        # The Lease as last seen, and when it last changed.
        self._lease: Body | None = None
        self._since = 0.0
        self._has_tried = False

    async def serve(self, work: Callable[[], Part]) -> None:
        """Runs `work` while this replica leads. After losing the Lease, it stands by instead of exiting."""
        while True:
            while (renewed := await self._try(self._timing.renew_within)) is None:
                await asyncio.sleep(self._timing.retry)
            log.info("%s leads", self._lock.identity)
            await until_one_ends([self._keep(renewed), work()])
            log.warning("%s could not renew its Lease, and stands by", self._lock.identity)

    async def release(self) -> None:
        """Call this after the work has stopped, so that a standby need not wait for the Lease to expire."""
        with suppress(OSError):
            async with asyncio.timeout(self._timing.retry):
                lease = await self._api.get(LEASES, self._lock.namespace, self._lock.name)
                if lease and holder_of(lease) == self._lock.identity:
                    await self._api.replace(LEASES, held(lease["metadata"], None, self._timing.lease))

    async def _keep(self, renewed: float) -> None:
        while self._lease and holder_of(self._lease) == self._lock.identity:
            left = renewed + self._timing.renew_within - _now()
            await asyncio.sleep(min(self._timing.retry, max(0, left)))
            left = renewed + self._timing.renew_within - _now()
            if left <= 0:
                return
            renewed = await self._try(left) or renewed

    async def _try(self, seconds: float) -> float | None:
        """Takes or renews the Lease. Returns a time just before the write, or None on failure."""
        began = _now()
        try:
            # Half the time is left for a second call, in case this one is lost.
            async with asyncio.timeout(min(seconds, self._timing.renew_within / 2)):
                taken = await self._take()
        except OSError as error:
            status = error.status if isinstance(error, ApiError) else None
            if status in (403, 404) and not self._has_tried:
                raise PermanentError(
                    f"the Lease {self._lock.namespace}/{self._lock.name} cannot be held: {error}"
                ) from None
            if status != 409:
                log.warning("The Lease cannot be reached: %s", str(error) or "no answer in time")
            return None
        self._has_tried = True
        return began if taken else None

    async def _take(self) -> bool:
        namespace, name, identity = self._lock
        lease = await self._api.get(LEASES, namespace, name)
        if lease is None:
            # If the Lease was deleted while another replica led, that leader gets time to recreate it.
            other = self._lease and holder_of(self._lease) not in (None, identity)
            if other and _now() - self._since < self._timing.lease:
                return False
            new = held({"name": name, "namespace": namespace}, identity, self._timing.lease)
            self._lease = await self._api.create(LEASES, namespace, new)
            return True
        if self._lease is None or lease.get("spec") != self._lease.get("spec"):
            self._since = _now()
        self._lease = lease
        if holder_of(lease) not in (None, identity) and _now() - self._since < self._timing.lease:
            return False
        self._lease = await self._api.replace(LEASES, held(lease["metadata"], identity, self._timing.lease))
        return True


def _now() -> float:
    return asyncio.get_running_loop().time()
