"""Runs on S3 and on a claim, and their results brought to this machine."""

import json
import signal
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from support.bridge import NAME, Bridge
from support.cluster import run
from support.local import BIN
from support.manifests import doubling, doubling_rows, served, values
from support.rig import KUBE
from support.runs import apply_run, of_stage, succeeded
from support.s3 import S3Server
from support.waiting import wait_until

PUT = """
import sys
from evalfleet_store.storage import open_storage, write_bytes
write_bytes(open_storage(None, sys.argv[1]), "", sys.argv[2].encode())
"""


@pytest.fixture
def s3(cluster, tmp_path):
    if not cluster.rig:
        pytest.skip("only the rig's pods reach a server on this machine")
    with S3Server(tmp_path / "s3", cluster.rig) as server:
        yield server


@contextmanager
def bridge_beside(s3, space, scheduler, folder, location):
    """In the rig's network, where the store and the endpoint have the addresses that pods use."""
    bridge = Bridge(space, scheduler("Local"), folder)
    bridge.config["s3"] = [{"endpoint": s3.endpoint, "prefixes": [location]}]
    bridge.start(env=s3.env | {"KUBE_STATE": str(space.cluster.rig.state)}, through=[KUBE, "exec"])
    try:
        yield bridge
    finally:
        for process in psutil.Process(bridge.process.pid).children(recursive=True):
            if process.name() != "nsenter":
                process.send_signal(signal.SIGTERM)
        bridge.process.wait(timeout=60)


def test_runs_on_s3_and_on_a_claim_score_alike_and_are_fetched(
    s3, operator, space, endpoint, scheduler, tmp_path
):
    space.apply(s3.secret())
    rows, models = f"{s3.location()}/quiz.jsonl", [served(endpoint.url)]
    in_pods, split = s3.storage("s3-keys"), s3.storage("s3-keys")
    apply_run(space, "claim", models=models, datasets=[doubling()])
    with bridge_beside(s3, space, scheduler, tmp_path, split["workDir"]):
        s3.run([BIN / "python", "-c", PUT, rows, doubling_rows(40)])
        spec = {"models": models, "datasets": [doubling(path=rows)]}
        apply_run(space, "bucket", **spec, storage=in_pods)
        apply_run(space, "split", **spec, storage=split, infer={"runner": {"type": "Local", "bridge": NAME}})
        statuses = {name: succeeded(space, name) for name in ("claim", "bucket", "split")}
    assert [values(status["scores"]) for status in statuses.values()] == [
        {("served", "quiz", "accuracy"): 75}
    ] * 3
    assert len(of_stage(space, "jobs", "Infer")) == 2

    account = f"system:serviceaccount:{operator.namespace}:{operator.pods()[0]['spec']['serviceAccountName']}"
    assert space.kubectl("auth", "can-i", "get", "secrets", f"--as={account}", check=False).stdout == "no\n"
    shown = json.dumps([space.get("evalruns,evaltasks,jobs,pods"), operator.pods(), operator.log()])
    assert not any(key in shown for key in s3.keys.values())

    def fetch(name, *flags, check=True):
        flags = ["-n", space.name, f"--kubeconfig={space.cluster.kubeconfig}", "-w", tmp_path / name, *flags]
        return run([BIN / "evalfleet", "fetch", name, *flags], env=space.cluster.env, check=check)

    # This machine has neither the keys nor a route to the store.
    a, b = Path(fetch("claim").stdout.strip()), Path(fetch("bucket", "--all").stdout.strip())
    assert (a / "results/served/quiz.jsonl").read_bytes() == (b / "results/served/quiz.jsonl").read_bytes()
    assert [(folder / "predictions").exists() for folder in (a, b)] == [False, True]
    compared = json.loads(run([BIN / "evalfleet", "compare", a, b.parent, "-o", "json"]).stdout)
    assert compared["comparisons"][0]["paired"] == 40

    space.kubectl("delete", "secret", "s3-keys")
    assert 'secret "s3-keys" not found' in fetch("split", "--timeout=4", check=False).stderr
    wait_until(lambda: not of_stage(space, "pods", "Fetch"), "the pods that sent files to go")
    command = [BIN / "evalfleet", "fetch", "split", "-n", space.name, "-w", tmp_path / "split", "--direct"]
    direct = s3.run(command, KUBECONFIG=str(space.cluster.kubeconfig), PATH=space.cluster.env["PATH"])
    assert Path(direct.strip(), "results/served/quiz.json").exists()
    assert "there is no run nothing" in fetch("nothing", check=False).stderr
