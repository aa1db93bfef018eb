"""Calls lm-evaluation-harness in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from support.shared import REPOSITORY


def run_harness(model, root, jobs):
    """What harness_peer.py finds for each of the named jobs."""
    (root / "jobs.json").write_text(json.dumps(jobs))
    script = REPOSITORY / "tests/support/harness_peer.py"
    done = subprocess.run(
        # With -P, the modules beside the script cannot shadow those of the harness.
        [sys.executable, "-P", script, model, root / "jobs.json", root / "theirs.json"],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads((root / "theirs.json").read_text())


@contextmanager
def without_hub(root):
    """`datasets` keeps its cache under `root` and asks no server, here and in the processes that start."""
    import datasets

    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("HF_DATASETS_CACHE", root / ".datasets"), ("HF_HUB_OFFLINE", True)):
            patch.setattr(datasets.config, name, value)
            patch.setenv(name, str(value))
        patch.setenv("HF_DATASETS_OFFLINE", "1")
        yield
