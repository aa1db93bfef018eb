"""The Hub's cache is open to a confined task wherever it is, but not what a link in it leads to."""

import os
from collections.abc import Iterable
from pathlib import Path

from huggingface_hub import constants

from evalfleet_task.process.confinement import reachable


def require_reachable(snapshot: Path, names: Iterable[str]) -> None:
    """The cache may be on a volume that runs write to."""
    cache = os.path.realpath(constants.HF_HUB_CACHE)
    for name in names:
        if not Path(os.path.realpath(snapshot / name)).is_relative_to(cache):
            reachable(snapshot / name)
