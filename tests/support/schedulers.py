"""What stands behind each type of runner, with one face: `env`, `settings`, `live()`, `submitted()`."""

import json
import os
import secrets
import shlex
import shutil
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from support.cluster import run
from support.shared import REPOSITORY
from support.standins import StandIn
from support.tiers import unavailable

# The site's file, so that no test waits for a poll.
BRISK = {"pollSeconds": 1, "graceSeconds": 3, "timeoutSeconds": 20}


class SlurmRig:
    """tests/rigs/slurm."""

    def __init__(self):
        state = Path(f"/tmp/evalfleet-slurm-{secrets.token_hex(4)}")
        self.env = {"SLURM_STATE": str(state), "SLURM_CONF": str(state / "slurm.conf")}

    def __enter__(self):
        if (result := self._script("install")).returncode:
            unavailable(result.stderr.strip())
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
            ports = f"{one.getsockname()[1]} {two.getsockname()[1]}"
        result = self._script("up", SLURM_PORTS=ports, SLURM_OWNER=str(os.getpid()))
        assert result.returncode == 0, result.stderr
        return self

    def __exit__(self, *_):
        self._script("down")

    def _script(self, command, **variables):
        env = os.environ | self.env | variables
        return run([REPOSITORY / "tests/rigs/slurm", command], env=env, check=False)


class Slurm:
    """The real one. Its sbatch is wrapped, to count what is submitted and to misbehave afterwards."""

    kind = "Slurm"

    def __init__(self, rig, folder):
        self.settings = {"partition": "batch"}
        self._folder = folder
        folder.mkdir()
        self.env = rig.env | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        self.wrap_sbatch('echo "$reply"')

    def wrap_sbatch(self, then):
        """`then` is the shell that runs after the real sbatch has answered `$reply`."""
        log = shlex.quote(str(self._folder / "submitted"))
        self.write(
            "sbatch",
            f'reply=$({shutil.which("sbatch")} "$@") || exit\n'
            f'printf "%s\\n" "$@" | sed -n "s/^--job-name=//p" >>{log}\n{then}',
        )

    def write(self, command, script):
        draft = self._folder / f".{command}"
        draft.write_text(f"#!/bin/bash\n{script}\n")
        draft.chmod(0o755)
        draft.replace(self._folder / command)

    def call(self, command, *args):
        return run([shutil.which(command), *args], env=os.environ | self.env).stdout

    def live(self):
        return self.call("squeue", "--noheader", "--format=%j").split()

    def submitted(self):
        file = self._folder / "submitted"
        return file.read_text().split() if file.exists() else []

    def stop(self, job):
        self.call("scancel", job)

    def close(self):
        self.call("scancel", "--user=root")


class Vendor:
    def __init__(self, kind, folder):
        self.kind = kind
        self.standin = StandIn(kind.lower(), folder)
        self.env, self.settings = self.standin.env, self.standin.settings
        self.stop, self.close = self.standin.stop, self.standin.close

    def live(self):
        return [job["name"] for job in self.standin.jobs() if job["live"]]

    def submitted(self):
        return [job["name"] for job in self.standin.jobs()]


class Machine:
    """Local processes, known by the attempts' folders beneath `root`."""

    kind = "Local"

    def __init__(self):
        self.env, self.settings = {}, {}
        self.root = None
        self._seen = {}

    def live(self):
        return [name for name, process in self._processes().values() if _is_alive(process)]

    def submitted(self):
        return [name for name, _ in self._processes().values()]

    def close(self):
        for _, process in self._processes().values():
            if _is_alive(process):
                process.kill()

    def _processes(self):
        for file in Path(self.root).glob("**/attempts/**/state.jsonl") if self.root else ():
            for state in states_in(file):
                if state["pid"] not in self._seen:
                    self._seen[state["pid"]] = (state["name"], _process(state["pid"]))
        return self._seen


def states_in(file):
    try:
        return [json.loads(line) for line in file.read_text().split("\n")[:-1]]
    except FileNotFoundError:
        return []


def _process(pid):
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return process if "evalfleet_task" in process.cmdline() else None
    return None


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return bool(process) and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
