"""Processes that are started ahead of their tasks."""

import json
import os
import subprocess
import tempfile

import psutil
import pytest

from evalfleet.control.runners.local.warm_workers import WarmWorkers
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.validation import parse
from evalfleet_api.work import Work, task_command, warm_worker_command
from support.endpoint import Endpoint, doubles
from support.local import Project
from support.manifests import doubling, served
from support.schedulers import states_in
from support.waiting import wait_until

pytestmark = pytest.mark.slow

NO_GPU, FIRST_GPU = {"CUDA_VISIBLE_DEVICES": ""}, {"CUDA_VISIBLE_DEVICES": "7"}
LOCAL = {"name": "local", "huggingFace": {"path": "folder"}, "gpus": 1}
SERVED = {"models": [served("http://127.0.0.1/v1")]}
SLURM = {"runner": {"type": "Slurm"}}


class Machine:
    """The warm workers of a run on a machine with the GPUs 7 and 2."""

    def __init__(self, folder, fields):
        self._folder = folder
        self._spec = parse(EvalRunSpec, {"models": [LOCAL], "datasets": [doubling()]} | fields)
        self._workers = WarmWorkers(self._spec, ["7", "2"], folder)
        self._others = set(psutil.Process().children())

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self._workers.close()
        assert not self.processes

    @property
    def processes(self):
        return set(psutil.Process().children()) - self._others

    async def start(self, stage):
        await self._workers.prepare_for_next(self._work(stage))

    async def has_one_waiting_for(self, stage, variables):
        handover = task_command("absent.json"), str(self._folder / "console.out")
        environments = {process.pid: process.environ() for process in self.processes}
        if process := self._workers.take(self._work(stage), variables, handover):
            process.kill()
            await process.wait()
            assert environments[process.pid].items() >= variables.items()
        return process is not None

    def _work(self, stage):
        return Work.model_construct(stage=stage, model=self._spec.models[0].name)


@pytest.mark.parametrize(
    ("fields", "running", "following", "variables"),
    [
        ({}, "Plan", ["Infer"], FIRST_GPU),
        (SERVED, "Plan", ["Infer"], NO_GPU),
        # Every answer was stored already.
        (SERVED, "Plan", ["Eval"], NO_GPU),
        ({"mode": "Eval"}, "Plan", ["Eval", "Summarize"], NO_GPU),
        ({}, "Infer", ["Eval", "Summarize"], NO_GPU),
        ({}, "Eval", ["Summarize"], NO_GPU),
        ({}, "Summarize", [], NO_GPU),
        ({"infer": SLURM}, "Plan", [], NO_GPU),
        ({"eval": SLURM}, "Infer", [], NO_GPU),
    ],
)
async def test_the_local_tasks_that_come_next_find_a_process_and_no_other_is_started(
    tmp_path, fields, running, following, variables
):
    async with Machine(tmp_path, fields) as machine:
        await machine.start(running)
        for stage in following:
            assert await machine.has_one_waiting_for(stage, variables)
        assert not machine.processes


@pytest.mark.parametrize(
    ("gpus", "stage", "variables"),
    [
        (1, "Infer", {"CUDA_VISIBLE_DEVICES": "2"}),
        (1, "Infer", FIRST_GPU | {"OMP_NUM_THREADS": "1"}),
        (0, "Eval", NO_GPU),
    ],
    ids=["another GPU", "fewer threads", "grading, beside torch"],
)
async def test_a_task_gets_no_process_that_was_set_up_for_another(tmp_path, gpus, stage, variables):
    async with Machine(tmp_path, {"models": [LOCAL | {"gpus": gpus}]}) as machine:
        await machine.start("Plan")
        assert machine.processes
        assert not await machine.has_one_waiting_for(stage, variables)


def test_eval_and_summarize_get_processes_that_waited_and_a_dead_one_is_passed_over(tmp_path):
    project = Project(tmp_path)
    with Endpoint(lambda body: endpoint.released.wait() and doubles(body)) as endpoint:
        project.quiz(4)
        project.write(models=[served(endpoint.url)], datasets=[doubling()], runner={"retry": 0})
        process = project.start()
        wait_until(lambda: endpoint.in_flight, "a request", interval=0.02)
        (infer,) = project.at_work(process)
        assert infer.cmdline()[-1] == "Endpoint"
        dead, alive = set(psutil.Process(process.pid).children()) - {infer}
        dead.kill()
        wait_until(lambda: not dead.is_running(), "the launcher to notice", interval=0.02)
        endpoint.released.set()
        result = project.finish(process)
    assert result.values == {("served", "quiz", "accuracy"): 75}
    (states,) = result.directory.glob("attempts/*-eval-*/state.jsonl")
    assert states_in(states)[-1]["pid"] == alive.pid
    assert "Eval, plan" in states.with_name("console.out").read_text()


@pytest.mark.parametrize("fails", [False, True], ids=["a warning is kept", "a failure starts afresh"])
def test_what_happens_in_the_early_imports_reaches_the_task(tmp_path, fails):
    console, began = tmp_path / "console.out", tmp_path / "began"
    # The task is handed over in the middle of this import.
    (tmp_path / "torch.py").write_text(
        f"import select\nprint('an old driver')\nopen({str(began)!r}, 'x').close()\n"
        f"select.select([0], [], [])\nassert not {fails}"
    )
    paths = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            warm_worker_command("HuggingFace"),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=os.environ | {"PYTHONPATH": paths},
        ) as process,
    ):
        wait_until(began.exists, "the import", interval=0.02)
        process.communicate(json.dumps([task_command("absent.json"), str(console)]).encode() + b"\n")
    assert process.returncode == 2
    assert "absent.json: No such file" in console.read_text()
    assert ("an old driver" in console.read_text()) is not fails
