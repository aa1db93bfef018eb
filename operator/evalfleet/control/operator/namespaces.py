"""Finds the namespaces in which the operator has rights. Deleting a namespace deletes its Role too."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from evalfleet.control.cluster.api import RUNS, Api, ApiError
from evalfleet_api.errors import PermanentError

_CHECK_SECONDS = 20

log = logging.getLogger(__name__)


async def servable(api: Api, namespaces: Sequence[str]) -> list[str]:
    found = await _permitted(api, namespaces)
    for name in namespaces:
        if name not in found:
            log.warning(
                "Namespace %s is gone, or its Role is, so it is not served; upgrade the release", name
            )
    if namespaces and not found:
        raise PermanentError(f"the operator has no rights in {', '.join(namespaces)}")
    return found


async def until_changed(api: Api, namespaces: Sequence[str], served: Sequence[str]) -> None:
    """Returning ends the process so that the kubelet restarts it, since kopf cannot change its namespaces."""
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        with suppress(OSError):
            if await _permitted(api, namespaces) != served:
                log.warning("The namespaces that can be served have changed, so the operator starts again")
                return


async def _permitted(api: Api, namespaces: Sequence[str]) -> list[str]:
    found = []
    for name in namespaces:
        try:
            # Whether there is such a run does not matter.
            await api.get(RUNS, name, "probe")
        except ApiError as error:
            if error.status != 403:
                raise
        else:
            found.append(name)
    return found
