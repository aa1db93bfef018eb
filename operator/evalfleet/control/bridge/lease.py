"""A bridge's Lease in each namespace, which shows that it is alive and locks out a second instance."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from evalfleet.control import names
from evalfleet.control.cluster.api import LEASES, Api, ApiError, Body
from evalfleet.control.cluster.leases import held, holder_of
from evalfleet_api.errors import PermanentError

log = logging.getLogger(__name__)


class Leases:
    def __init__(self, api: Api, bridge: str, namespaces: Sequence[str], holder: str, seconds: int) -> None:
        """A bridge that restarts with the same `holder` takes its Leases back without waiting."""
        self._api = api
        self._bridge = bridge
        self._namespaces = namespaces
        self._holder = holder
        self._seconds = seconds

    async def acquire(self) -> None:
        while not await self._renew_all(first=True):
            await asyncio.sleep(min(5, self._seconds / 4))

    async def keep(self) -> None:
        """Renews for ever, through outages too. Raises PermanentError if another bridge has taken over."""
        while True:
            await asyncio.sleep(self._seconds / 4)
            await self._renew_all(first=False)

    async def release(self) -> None:
        for namespace in self._namespaces:
            with suppress(OSError):
                lease = await self._api.get(LEASES, namespace, names.lease_name(self._bridge))
                if lease and holder_of(lease) == self._holder:
                    await self._api.replace(LEASES, held(lease["metadata"], None, self._seconds))

    async def _renew_all(self, *, first: bool) -> bool:
        renewed = True
        for namespace in self._namespaces:
            try:
                await self._renew(namespace)
            except OSError as error:
                if first and isinstance(error, ApiError) and error.status in (401, 403, 404):
                    raise PermanentError(
                        f"the bridge cannot hold its Lease in namespace {namespace} ({error}); "
                        "list it under the chart's `bridges`, and use that account's token"
                    ) from None
                log.warning("The Lease in %s was not renewed: %s", namespace, error)
                renewed = False
        return renewed

    async def _renew(self, namespace: str) -> None:
        name, now = names.lease_name(self._bridge), datetime.now(UTC)
        lease = await self._api.get(LEASES, namespace, name)
        if lease and (other := _live_holder(lease, now)) not in (None, self._holder):
            raise PermanentError(
                f"bridge {self._bridge} already runs as {other}, for namespace {namespace}; "
                "stop that one, or give this one another name"
            )
        metadata: Body = lease["metadata"] if lease else {"name": name, "namespace": namespace}
        labels = {**metadata.get("labels", {}), names.BRIDGE_LABEL: self._bridge}
        body = held({**metadata, "labels": labels}, self._holder, self._seconds)
        await (self._api.replace(LEASES, body) if lease else self._api.create(LEASES, namespace, body))


def _live_holder(lease: Body, now: datetime) -> str | None:
    spec = lease.get("spec", {})
    if not spec.get("renewTime"):
        return None
    age = (now - datetime.fromisoformat(spec["renewTime"])).total_seconds()
    return holder_of(lease) if age < spec.get("leaseDurationSeconds", 0) else None
