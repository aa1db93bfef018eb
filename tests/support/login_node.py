"""`evalfleet run` where a scheduler's commands are."""

import json
import signal

import yaml

from support.cluster import run
from support.contract import forget_job_ids, kill_task
from support.local import BIN
from support.schedulers import BRISK
from support.waiting import wait_until


class LoginNode:
    def __init__(self, project, scheduler, endpoint):
        self.project, self.scheduler, self.endpoint = project, scheduler, endpoint
        self.live, self.submitted = scheduler.live, scheduler.submitted
        self.directory = project.folder / "outputs/quiz-run/trial"
        self.tools = dict(BRISK)
        self.process = None
        scheduler.root = project.folder
        project.quiz(40)

    def write(self, runner=(), settings=(), **spec):
        kind = self.scheduler.kind
        block = self.scheduler.settings | dict(settings)
        self.project.write(runner={"type": kind, kind.lower(): block} | dict(runner), **spec)

    def start(self, **spec):
        self.write(**spec)
        self.launch()

    def launch(self, *flags):
        site = self.project.folder / "site.yaml"
        site.write_text(yaml.safe_dump({"runners": {self.scheduler.kind.lower(): self.tools}}))
        self.process = self.project.start(
            "-r", "trial", "--runner-config", site, *flags, env=self.scheduler.env
        )

    def finish(self, expect=0):
        __tracebackhide__ = True
        return self.project.finish(self.process, expect)

    def row(self, name="Infer served/quiz"):
        wait_until((self.directory / "board.json").exists, "the board", interval=0.05)
        (board,) = json.loads(run([BIN / "evalfleet", "board", self.directory, "-o", "json"]).stdout)["runs"]
        return next((row for row in board["rows"] if row["name"] == name), {"status": None, "reason": None})

    def cancel(self):
        self.process.send_signal(signal.SIGINT)
        self.finish(expect=1)

    def kill(self):
        self.process.kill()
        self.process.communicate()
        (self.directory / "board.json").unlink(missing_ok=True)

    def kill_task(self):
        kill_task(self.directory / "attempts")

    def restart_as_if_unrecorded(self):
        self.kill()
        forget_job_ids(self.directory / "attempts")
        self.launch()

    def values(self):
        return self.finish().values

    def log(self, name):
        return (self.directory / "logs/infer/served" / name).read_text()
