"""tests/rigs/kube from Python: a one-node cluster, and the Dockerfile's images for it."""

import os
import secrets
import socket
from pathlib import Path

import psutil

from support.cluster import Images, run
from support.shared import REPOSITORY

KUBE = REPOSITORY / "tests" / "rigs" / "kube"
TOOLS = Path(os.environ.get("KUBE_TOOLS", Path.home() / ".cache" / "kube-tools"))
# Not under TMPDIR: the kubelet's sockets live here, and a socket's path stops at 107 bytes.
KEPT_STATE = Path("/tmp/evalfleet-rig")


def why_no_rig() -> str | None:
    result = run([KUBE, "check"], check=False)
    return result.stderr.strip().removeprefix("kube: ") if result.returncode else None


def install_tools() -> str:
    """Install what is missing, and return a PATH that has it."""
    run([KUBE, "install"], timeout=1200)
    return f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}"


def process_of(pod):
    """The task in a pod of the rig, as this machine sees it."""
    found = psutil.process_iter(["environ"])
    (process,) = (process for process in found if (process.info["environ"] or {}).get("HOSTNAME") == pod)
    return process


class Rig:
    def __init__(self, keep: bool):
        self.keep = keep
        self.state = KEPT_STATE if keep else Path(f"{KEPT_STATE}-{secrets.token_hex(4)}")
        self.kubeconfig = self.state / "kubeconfig"

    def kube(self, *args, check=True, timeout=600, **variables):
        """Run the script, as in kube("exec", "curl", ...)."""
        env = os.environ | {"KUBE_STATE": str(self.state), "KUBE_GPUS": "4", "KUBE_OWNER": ""} | variables
        return run([KUBE, *args], check=check, env=env, timeout=timeout)

    def up(self, *flags, **variables):
        """Both go to the script, as in up("--no-node", KUBE_QPS="100")."""
        if self.keep and self.kube("status", check=False).returncode == 0:
            return
        self.down()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        # With an owner, the rig goes down even when pytest is killed and runs no finalizer.
        owner = "" if self.keep else str(os.getpid())
        self.kube("up", *flags, KUBE_PORT=str(port), KUBE_OWNER=owner, **variables)

    def down(self):
        self.kube("down")

    def build_images(self) -> Images:
        """From the working tree."""
        names = []
        for target in Images._fields:
            file = self.state / f"{target}.id"
            self.kube(
                "build",
                f"evalfleet-{target}",
                "--target",
                target,
                "--iidfile",
                file,
                REPOSITORY,
                timeout=2400,
            )
            names.append(self.load(target, file.read_text().strip().removeprefix("sha256:")))
        return Images(*names)

    def load(self, target: str, image_id: str) -> str:
        """Put the image on the node. Its tag is its id, so Helm restarts the operator when it changed."""
        name = f"localhost/evalfleet-{target}:{image_id[:12]}"
        if name not in self.kube("exec", "ctr", "-n", "k8s.io", "images", "ls", "-q").stdout.split():
            self.kube("load", image_id, name)
        return name
