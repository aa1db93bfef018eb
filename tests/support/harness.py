"""Calls lm-evaluation-harness in a process of its own."""

import json
import os
import subprocess
import sys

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
