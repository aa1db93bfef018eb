"""Each task runs by itself: from its file, from its command, and from Python."""

import json
import subprocess

import pytest

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.reports import PlanReport, unpack
from evalfleet_api.states import MARK, TaskState, last_state
from evalfleet_task.models.kinds import open_prompter
from evalfleet_task.tasks import PlanTask, load_task
from support.local import BIN
from support.manifests import doubling, served

COMMON = {"run": "r", "plan": "p1", "workDir": "outputs", "experiment": "trial"}


def task(folder, *flags, **fields):
    file = folder / f"{fields['stage']}.json"
    file.write_text(json.dumps(COMMON | fields))
    return subprocess.run([BIN / "evalfleet-task", file, *flags], capture_output=True, text=True)


@pytest.mark.slow
def test_four_task_files_make_a_run(stages, endpoint):
    folder, states = stages.root, stages.root / "states.jsonl"
    spec = {"models": [served(endpoint.url)], "datasets": [doubling()]}
    planned = task(folder, "--state-to-log", stage="Plan", manifest=spec)
    (pair,) = unpack(last_state(planned.stdout, mark=MARK).report, PlanReport).pairs
    assert (pair.pending_rows, pair.pending_requests) == (20, 20)

    halves = [{"dataset": "quiz", "end": 12}, {"dataset": "quiz", "start": 12}]
    first = task(folder, "--state-tmp-file", states, stage="Infer", model="served", shards=halves[:1])
    second = task(folder, stage="Infer", model="served", shards=halves[1:])
    graded = task(folder, stage="Eval", model="served", shards=[{"dataset": "quiz"}])
    summed = task(folder, stage="Summarize")
    assert [(done.returncode, done.stdout) for done in (first, second, graded, summed)] == [(0, "")] * 4

    last = [TaskState.model_validate_json(line) for line in states.read_text().splitlines()][-1]
    assert (last.phase, last.done, last.total, last.log) == ("finish", 12, 12, "logs/infer/served/quiz.out")
    (summary,) = stages.directory.glob("summary/*.json")
    assert json.loads(summary.read_text())["scores"][0]["value"] == 75
    assert set(endpoint.asked.values()) == {1}


@pytest.mark.slow
def test_get_command_writes_the_file_and_fills_a_template(stages, endpoint, tmp_path):
    plan = PlanTask(
        stages.file("Plan", manifest={"models": [served(endpoint.url)], "datasets": [doubling()]})
    )
    command = plan.get_command(tmp_path / "it's here; $(false).json", template="env A={x} {task_cmd}")
    subprocess.run(command, shell=True, check=True, cwd="/")
    assert (stages.directory / "configs/plan-0/plan.json").exists()
    assert load_task(tmp_path / "it's here; $(false).json").run().pairs[0].rows == 20


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("stage: Plan", "is not a task file"),
        (json.dumps(COMMON | {"stage": "Infer"}), "needs model and shards"),
        (json.dumps(COMMON | {"stage": "Summarize", "formatVersion": 2}), "formatVersion"),
        (json.dumps(COMMON | {"stage": "Summarize"}), "a Plan task must run first"),
    ],
)
def test_a_task_that_cannot_run_says_why(tmp_path, text, words):
    (tmp_path / "task.json").write_text(text)
    with pytest.raises(InvalidInputError, match=words):
        load_task(tmp_path / "task.json").run()


def test_a_second_attempt_at_a_plan_changes_nothing(stages, endpoint):
    spec = {"models": [served(endpoint.url)], "datasets": [doubling()]}
    report = stages.plan(**spec)
    stages.infer("served", "quiz", end=5)
    assert PlanTask(stages.file("Plan", manifest=spec)).run() == report
    with pytest.raises(InvalidInputError, match="give a new plan id"):
        PlanTask(stages.file("Plan", manifest=spec | {"seed": 1})).run()


def test_a_model_that_cannot_be_reached_is_given_up_only_at_the_last_attempt(stages, endpoint, monkeypatch):
    def hub_is_away(model, *rest, **options):
        if model.name == "away":
            raise ConnectionError("the hub does not answer")
        return open_prompter(model, *rest, **options)

    spec = {"models": [served(endpoint.url), served(endpoint.url, "away")], "datasets": [doubling()]}
    stages.run(**spec)
    monkeypatch.setattr("evalfleet_task.tasks.plan.open_prompter", hub_is_away)
    with pytest.raises(ConnectionError, match="model away"):
        PlanTask(
            stages.file("Plan", manifest=spec, will_retry=True).model_copy(update={"plan": "next"})
        ).run()
    assert [pair.refused for pair in stages.plan(**spec).pairs] == [False, True]
    summary = stages.summarize()
    assert [score.value for score in summary.scores] == [75, None]
    assert "the hub does not answer" in summary.problems[0]
