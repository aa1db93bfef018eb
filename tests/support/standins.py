"""A handle on one of the stand-ins for dlc, volc and rjob, which really run their jobs."""

import fcntl
import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from standins import service
from support.waiting import wait_until

EXECUTABLES = Path(service.__file__).parent
TASK_YAML = """\
ImageUrl: images.example/evalfleet:1
Framework: Custom
TaskRoleSpecs:
  - RoleName: worker
    RoleReplicas: 1
    Flavor: ml.g1.large
"""


class StandIn:
    def __init__(self, kind: str, folder: Path) -> None:
        self.kind, self.folder = kind, Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._service = service.Service(kind, self.folder)
        self.executable = self._launcher()
        # To lay over os.environ.
        self.env = {
            "PATH": f"{self.executable.parent}{os.pathsep}{os.environ['PATH']}",
            "STANDIN_STATE": str(self.folder),
        }
        # The least that a manifest's `runner.<kind>` holds.
        self.settings = self._settings()

    def jobs(self) -> list[dict[str, Any]]:
        """Oldest first, with id, name, state, argv and live. A job is live while it is queued, too."""
        return self._service.jobs()

    def calls(self) -> list[list[str]]:
        return self._service.books()["calls"]

    def fault(self, command: str, what: str, times: int = 1) -> None:
        """`status` is a poll's listing, or its question about one job. `fail` passes, and `refuse` lasts."""
        assert command in service.COMMANDS, command
        assert what in service.FAULTS, what
        self._service.record("fault", [command, what, times])

    def set_state(self, job_id: str, word: str | None) -> None:
        """Shown until it is set to None, or the job is stopped. A word for an ending kills the job."""
        self._service.update(job_id, shown=word)
        if word in service.ENDED:
            self._kill(job_id)

    def stop(self, job_id: str) -> None:
        """As a person would: SIGTERM, and SIGKILL ten seconds later."""
        self._service.stop(job_id)

    def forget(self, job_id: str) -> None:
        """As if it had been deleted."""
        self._service.update(job_id, forgotten=True)
        self._kill(job_id)

    def add(self, name: str, state: str) -> str:
        """A job with no process. Gives its id."""
        return self._service.add(name, state)

    def hold(self) -> None:
        """Jobs stay in the queue until `release`."""
        self._service.touch("hold")

    def release(self) -> None:
        (self.folder / "hold").unlink()

    def close(self) -> None:
        """Ends every job, keeper and hanging command."""
        for job in self.jobs():
            self._kill(job["id"])
        self._service.touch("closed")
        wait_until(self._is_quiet, f"the processes of {self.kind} to end", timeout=30, interval=0.01)

    def _kill(self, job_id: str) -> None:
        job = next(job for job in self.jobs() if job["id"] == job_id)
        if not job["live"]:
            return
        # The keeper kills the job's process group, which a descendant may have left.
        descendants = []
        for pid in job.get("pids", ()):
            with suppress(psutil.NoSuchProcess):
                descendants += psutil.Process(pid).children(recursive=True)
        self._service.touch(f"{job_id}.kill")
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _is_quiet(self) -> bool:
        try:
            os.close(self._service.lock("alive", fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def _launcher(self) -> Path:
        """With this Python: a version manager's python3 takes several times as long to start."""
        launcher = self.folder / "bin" / self.kind
        launcher.parent.mkdir(exist_ok=True)
        command = shlex.join([sys.executable, "-ES", str(EXECUTABLES / self.kind)])
        launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        launcher.chmod(0o755)
        return launcher

    def _settings(self) -> dict[str, Any]:
        image = "images.example/evalfleet:1"
        if self.kind == "dlc":
            (config := self.folder / "dlc.config").touch()
            return {"workspaceId": "ws-1", "workerImage": image, "dlcConfigPath": str(config)}
        if self.kind == "volc":
            (task := self.folder / "ml_task.yaml").write_text(TASK_YAML)
            return {"queueName": "queue-1", "volcanoConfigPath": str(task)}
        return {"taskId": "my-exp", "image": image, "mount": [str(self.folder.parent)]}
