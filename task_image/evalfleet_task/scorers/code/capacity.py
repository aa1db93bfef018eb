"""How many programs may run at once."""

import math
import os
from contextlib import suppress
from pathlib import Path

MAX_WORKERS = 32
# A container sees its own cgroup here.
_GROUP = Path("/sys/fs/cgroup")


def usable_workers(memory: int, group: Path = _GROUP) -> int:
    """One worker for each core, within a container's limits and half of the memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [MAX_WORKERS, cores, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // (2 * memory)]
    # Without a limit, the file holds "max", which raises ValueError.
    with suppress(OSError, ValueError):
        quota, period = map(int, (group / "cpu.max").read_text().split())
        limits.append(math.ceil(quota / period))
    with suppress(OSError, ValueError):
        limits.append(int((group / "memory.max").read_text()) // (2 * memory))
    return max(1, min(limits))
