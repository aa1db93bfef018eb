"""The GPUs of this machine, found without importing torch."""

import logging
import os
import subprocess
from itertools import takewhile

log = logging.getLogger(__name__)


def local_gpus() -> list[str]:
    """The inherited CUDA_VISIBLE_DEVICES, or every device where that is unset."""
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
