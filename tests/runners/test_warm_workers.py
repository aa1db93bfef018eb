"""Processes that are started ahead of their tasks."""

import json
import os
import subprocess
import tempfile

import psutil
import pytest

from evalfleet.control.runners.local.warm_workers import Need, needs_after
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.validation import parse
from evalfleet_api.work import Work, task_command, warm_worker_command
from support.endpoint import Endpoint, doubles
from support.local import Project
from support.manifests import doubling, served
from support.schedulers import states_in
from support.waiting import wait_until

NO_GPU, ONE_GPU = {"CUDA_VISIBLE_DEVICES": ""}, {"CUDA_VISIBLE_DEVICES": "7"}
SCORING = Need("Scoring", NO_GPU)
LOCAL = {"name": "local", "huggingFace": {"path": "folder"}, "gpus": 1}
SLURM = {"runner": {"type": "Slurm"}}


@pytest.mark.parametrize(
    ("stage", "fields", "needs"),
    [
        ("Plan", {}, [Need("HuggingFace", ONE_GPU)]),
        ("Plan", {"models": [served("http://127.0.0.1/v1")]}, [Need("Endpoint", NO_GPU)]),
        ("Plan", {"infer": SLURM}, []),
        ("Plan", {"mode": "Eval"}, [SCORING, SCORING]),
        ("Infer", {}, [SCORING, SCORING]),
        ("Infer", {"eval": SLURM}, []),
        ("Eval", {}, [SCORING]),
        ("Summarize", {}, []),
    ],
)
def test_processes_are_started_for_the_local_tasks_that_come_next(stage, fields, needs):
    spec = parse(EvalRunSpec, {"models": [LOCAL], "datasets": [doubling()]} | fields)
    assert needs_after(Work.model_construct(stage=stage), spec, ["7", "2"]) == needs


@pytest.mark.parametrize(
    ("waiting", "task", "serves"),
    [
        (Need("HuggingFace", ONE_GPU), Need("HuggingFace", ONE_GPU), True),
        (Need("HuggingFace", ONE_GPU), Need("HuggingFace", {"CUDA_VISIBLE_DEVICES": "2"}), False),
        (Need("HuggingFace", ONE_GPU), Need("HuggingFace", ONE_GPU | {"OMP_NUM_THREADS": "1"}), False),
        (Need("HuggingFace", NO_GPU), SCORING, False),
        (Need("Endpoint", NO_GPU), SCORING, True),
    ],
)
def test_a_process_serves_only_a_task_that_was_to_get_its_variables(waiting, task, serves):
    assert waiting.serves(task) is serves


@pytest.mark.slow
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


@pytest.mark.slow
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
