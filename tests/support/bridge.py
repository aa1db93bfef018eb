"""A bridge on this machine, with just the rights that the chart gives it; and runs that use it or pods."""

import base64
import json
import os
import subprocess

import yaml

from support.cluster import CHART, run
from support.contract import forget_job_ids, kill_task
from support.local import BIN
from support.manifests import doubling_rows, manifest, values
from support.rig import process_of
from support.runs import live_pods, of_stage, status_of, succeeded
from support.schedulers import BRISK
from support.waiting import wait_until

NAME = "hpc-a"


class Bridge:
    def __init__(self, space, scheduler, folder, root=None):
        self.space, self.scheduler, self.process = space, scheduler, None
        self.file, self._log = folder / "bridge.yaml", folder / "bridge.log"
        self.root = scheduler.root = root or folder / 'it\'s the "$HOME" %j root'
        self.root.mkdir(exist_ok=True)
        (self.root / "quiz.jsonl").write_text(doubling_rows(40))
        self.offer = BRISK | {"defaults": scheduler.settings}
        self.config = {
            "name": NAME,
            "root": str(self.root),
            "namespaces": [space.name],
            "kubeconfig": str(self._kubeconfig(folder)),
            "leaseSeconds": 4,
            "runners": {scheduler.kind.lower(): self.offer},
        }

    def start(self, *flags, env=(), through=()):
        self.file.write_text(yaml.safe_dump(self.config))
        env = os.environ | {"CUDA_VISIBLE_DEVICES": ""} | self.scheduler.env | dict(env)
        with self._log.open("w") as log:
            command = [*through, BIN / "evalfleet", "bridge", "--config", self.file, *flags]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        wait_until(
            lambda: " serves " in self.log() or self.process.poll() is not None, "the bridge", interval=0.1
        )
        assert self.process.poll() is None, self.log()

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(timeout=60) == 0
        assert "Traceback" not in self.log(), self.log()

    def _kubeconfig(self, folder):
        space, account = self.space, f"evalfleet-bridge-{NAME}"
        template = [
            "template",
            "evalfleet",
            CHART,
            "-n",
            space.name,
            "-s",
            "templates/bridges.yaml",
            "-f",
            "-",
        ]
        chosen = {"bridges": [{"name": NAME, "namespaces": [space.name]}]}
        space.apply(space.cluster.helm(*template, input=json.dumps(chosen)).stdout)
        token = wait_until(
            lambda: space.get("secret", account).get("data", {}).get("token"), "the token", 60, 0.1
        )
        config = yaml.safe_load(space.cluster.kubectl("config", "view", "--minify", "--flatten").stdout)
        config["users"][0]["user"] = {"token": base64.b64decode(token).decode()}
        (folder / "kubeconfig").write_text(yaml.safe_dump(config))
        return folder / "kubeconfig"


class OnCluster:
    def __init__(self, space, endpoint):
        self.space, self.endpoint = space, endpoint

    def row(self, name="Infer served/quiz", of="quiz-run"):
        command = [BIN / "kubectl-board", "-n", self.space.name, of, "-o", "json"]
        (board,) = json.loads(run(command, env=self.space.cluster.env).stdout)["runs"]
        return next(row for row in board["rows"] if row["name"] == name)

    def cancel(self):
        self.space.kubectl("delete", "evalrun", "quiz-run", "--cascade=foreground", "--timeout=100s")

    def values(self):
        return values(succeeded(self.space)["scores"])

    def _unrecord(self):
        """The task's status as it was just before its attempt was submitted."""
        (task,) = of_stage(self.space, "evaltasks", "Infer")
        status = {"phase": "Waiting", "reason": "Retrying", "process": None, "startTime": None, "state": None}
        patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]
        self.space.kubectl("patch", "evaltask", task["metadata"]["name"], *patch)


class InPods(OnCluster):
    def __init__(self, space, endpoint, operator):
        super().__init__(space, endpoint)
        self._operator = operator

    def start(self, **spec):
        self.space.apply(manifest(**spec, storage={"claimName": self.space.claim}))

    def live(self):
        pods = live_pods(self.space)
        running = (pod for pod in pods if not any("terminated" in c["state"] for c in _containers(pod)))
        return [pod["metadata"]["name"] for pod in running]

    def submitted(self):
        return [job["metadata"]["name"] for job in self.space.get("jobs")["items"]]

    def kill_task(self):
        process_of(*self.live()).kill()

    def restart_as_if_unrecorded(self):
        operator = self._operator
        scale = ["scale", "-n", operator.namespace, f"deployment/{operator.release}"]
        operator.cluster.kubectl(*scale, "--replicas=0")
        try:
            wait_until(lambda: not operator.pods(), "the operator to stop")
            self._unrecord()
        finally:
            operator.cluster.kubectl(*scale, "--replicas=1")
            operator.wait_until_ready()

    def log(self, name):
        return self.space.read(f"{status_of(self.space)['directory']}/logs/infer/served/{name}")


class Bridged(OnCluster):
    def __init__(self, bridge, endpoint):
        super().__init__(bridge.space, endpoint)
        self.bridge, self.live, self.submitted = bridge, bridge.scheduler.live, bridge.scheduler.submitted
        self.runner = {"type": bridge.scheduler.kind, "bridge": NAME}
        self._attempts = bridge.root / ".evalfleet/attempts"

    def start(self, **spec):
        self.bridge.start()
        self.apply(**spec)

    def apply(self, name="quiz-run", runner=(), **spec):
        self.space.apply(manifest(name, runner=self.runner | dict(runner), **spec))

    def kill_task(self):
        kill_task(self._attempts)

    def restart_as_if_unrecorded(self):
        self.bridge.kill()
        forget_job_ids(self._attempts)
        self._unrecord()
        self.bridge.start()

    def log(self, name):
        return (
            self.bridge.root / status_of(self.space)["directory"] / "logs/infer/served" / name
        ).read_text()


def _containers(pod):
    return pod["status"].get("containerStatuses", [])
