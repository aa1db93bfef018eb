"""Finds one machine's GPUs, and allocates them and its cores to tasks."""

import logging
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

from evalfleet.control.resources.base import RunKey
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schedulers import RunnerSettings

# A run that has not asked again for this long loses its place in the queue.
_PLACE_KEPT_SECONDS = 30


log = logging.getLogger(__name__)


class _Claim(NamedTuple):
    devices: list[str]
    # The most tasks that may share one of these devices, including this task.
    sharing: int


class GpuPool:
    def __init__(self, devices: Sequence[str], clock: Callable[[], float] = time.monotonic) -> None:
        self._devices = list(devices)
        self._clock = clock
        self._claims: dict[str, _Claim] = {}
        # The waiting runs in order of arrival, each with the time at which it last asked.
        self._queue: dict[RunKey, float] = {}

    def check(self, model: str | None, gpus: int, *, cpu_stands_in: bool = True) -> None:
        """With `cpu_stands_in`, a task that asks for one GPU may start on a machine that has none.

        Its model may have `device: CPU`, or nothing left to answer. Otherwise the task reports the missing
        GPU.
        """
        if gpus > max(int(cpu_stands_in), len(self._devices)):
            raise InvalidInputError(
                f"model {model} has gpus: {gpus}, but this machine offers {len(self._devices)}; "
                "lower gpus, or list more devices in CUDA_VISIBLE_DEVICES"
            )

    def claim(self, name: str, gpus: int, sharing: int, run: RunKey) -> bool:
        """False if the task must wait. Runs queue in order, so that small tasks do not starve large ones."""
        if name in self._claims or not 0 < gpus <= len(self._devices):
            return True
        now = self._clock()
        self._queue = {key: at for key, at in self._queue.items() if now - at < _PLACE_KEPT_SECONDS}
        self._queue[run] = now
        users = {
            device: [claim.sharing for claim in self._claims.values() if device in claim.devices]
            for device in self._devices
        }
        free = [device for device, limits in users.items() if len(limits) < min([sharing, *limits])]
        if next(iter(self._queue)) != run or len(free) < gpus:
            return False
        del self._queue[run]
        self.hold(name, sorted(free, key=lambda device: len(users[device]))[:gpus], sharing)
        return True

    def hold(self, name: str, devices: Sequence[str], sharing: int) -> None:
        self._claims[name] = _Claim(list(devices), sharing)

    def devices_of(self, name: str) -> list[str]:
        return self._claims[name].devices if name in self._claims else []

    def release(self, name: str) -> list[RunKey]:
        """Returns the runs that are waiting for GPUs."""
        self._claims.pop(name, None)
        return list(self._queue)


def share_of_machine(devices: Sequence[str], peers: int) -> dict[str, str]:
    """The environment variables that give a task its GPUs and its share of the cores."""
    variables = {"CUDA_VISIBLE_DEVICES": ",".join(devices)}
    # Threads that outnumber the cores spin on each other, and slow every worker several times over.
    if peers > 1 and "OMP_NUM_THREADS" not in os.environ:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        variables["OMP_NUM_THREADS"] = str(max(1, cores // peers))
    return variables


def sharing_of(settings: RunnerSettings | None) -> int:
    return (settings.local.max_workers_per_gpu if settings and settings.local else None) or 1


def local_gpus() -> list[str]:
    """The inherited CUDA_VISIBLE_DEVICES, or every device where that is unset. Torch is not imported."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return _installed()
    # CUDA ignores everything from the first invalid entry on, and -1 is the usual way to say "none".
    entries = (entry.strip() for entry in visible.split(","))
    valid = takewhile(lambda entry: entry.isdigit() or entry.startswith(("GPU-", "MIG-")), entries)
    return list(dict.fromkeys(valid))


def _installed() -> list[str]:
    command = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    except FileNotFoundError:
        return []
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("No GPU is used, since nvidia-smi failed (%s). CUDA_VISIBLE_DEVICES can name them", error)
        return []
    return [line for line in listing.split() if line.isdigit()]
