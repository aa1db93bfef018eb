"""The run controller's decisions."""

import re

import pytest

from evalfleet.control import names
from evalfleet.control.controllers.site import Site
from evalfleet.control.runners.base import Attempt, Output
from evalfleet_api.evalrun import RERUN_ANNOTATION
from evalfleet_api.states import DatasetState
from support.manifests import doubling, served
from support.world import World, local_model, pair, state

CLUSTER, LAPTOP, WORKSTATION = Site("Kubernetes"), Site("Local", 0), Site("Local", 8)


def conditions(world):
    return {condition.type: condition.status for condition in world.status.conditions}


async def test_a_run_goes_from_plan_to_summary_and_then_rests():
    world = await World().settle()
    assert [task.spec.stage for task in world.tasks()] == ["Plan"]
    assert conditions(world) == {
        "Succeeded": "Unknown",
        "Finished": "False",
        "Ready": "False",
        "Reconciling": "True",
    }
    await world.plan()
    assert (world.status.phase, world.status.directory) == ("Inferring", "outputs/run/20260903_120000")
    await world.finish()
    assert [task.spec.stage for task in world.tasks()] == ["Plan", "Infer", "Eval", "Summarize"]
    assert conditions(world) == {"Succeeded": "True", "Finished": "True", "Ready": "True"}
    writes = world.writes
    world.restart()
    assert (await world.settle()).writes == writes


@pytest.mark.parametrize(
    ("site", "models", "runner", "rows", "loads"),
    [
        (CLUSTER, [local_model(gpus=1)], {}, 1000, 1),
        (CLUSTER, [local_model(gpus=1)], {"maxNumWorkers": 6}, 1000, 6),
        (CLUSTER, [local_model(gpus=2)], {"maxNumWorkers": 6, "maxGPUs": 5}, 1000, 2),
        (CLUSTER, [local_model("a", 1), local_model("b", 1)], {"maxGPUs": 4}, 1000, 4),
        (CLUSTER, [local_model(name, 1) for name in "abc"], {"maxGPUs": 2}, 1000, 3),
        (CLUSTER, [local_model(gpus=1)], {"maxGPUs": 8}, 40, 2),
        (CLUSTER, [local_model(gpus=1)], {"maxGPUs": 64}, 10000, 16),
        (CLUSTER, [served("http://llm/v1", "m")], {"maxNumWorkers": 6}, 1000, 1),
        (LAPTOP, [local_model(gpus=1)], {"maxNumWorkers": 6}, 1000, 1),
        (WORKSTATION, [local_model(gpus=0)], {}, 1000, 1),
        (WORKSTATION, [local_model(gpus=2)], {}, 1000, 4),
    ],
)
async def test_by_default_a_model_is_loaded_once_for_each_worker_that_helps(
    site, models, runner, rows, loads
):
    world = await World(site, models=models, runner=runner).plan(rows)
    assert len(world.tasks("Infer")) == loads


async def test_a_dataset_is_graded_as_soon_as_every_task_has_answered_it():
    infer = {"partitioner": {"type": "NumWorker", "numWorker": 2}}
    world = await World(datasets=[doubling("a"), doubling("b")], infer=infer).plan()
    past_a = state(phase="inferencing", datasets=[DatasetState(name="a", phase="finish", done=50, total=50)])
    for task in world.tasks("Infer"):
        assert world.tasks("Eval") == []
        world.runner.outputs[Attempt.current(task).name] = Output(past_a)
        await world.settle()
    assert [task.spec.datasets for task in world.tasks("Eval")] == [["a"]]
    assert world.status.progress == "100/200"


async def test_a_model_that_fails_stops_no_other_and_its_words_reach_the_run():
    world = await World(models=[local_model("bad"), local_model("good")]).plan()
    await world.end(world.tasks("Infer")[0], 4, said=state(phase="failed", error="the weights are corrupt"))
    assert [task.spec.model for task in world.tasks("Infer", "Running")] == ["good"]
    assert "the weights are corrupt" in world.status.message
    await world.finish(complete=False)
    assert conditions(world) == {
        "Succeeded": "False",
        "Finished": "True",
        "Ready": "False",
        "Stalled": "True",
    }
    assert "the weights are corrupt" in world.status.message


async def test_a_report_about_other_datasets_harms_only_its_run():
    world = await World().plan(pairs=[pair(5, "other")])
    assert (world.status.reason, world.tasks("Infer")) == ("InvalidInput", [])


async def test_too_many_tasks_are_refused_before_any_is_made():
    infer = {"partitioner": {"type": "NumWorker", "numSplit": 5000, "minTaskSize": 1, "strategy": "split"}}
    world = await World(infer=infer).plan(5000)
    assert "at most 5,000 tasks" in world.status.message
    assert len(world.tasks()) == 1


@pytest.mark.parametrize("run", ["a", "a.b", "x" * 253, "x" * 22 + "." + "y" * 80])
def test_long_and_foreign_names_give_distinct_valid_names_and_labels(run):
    models = ["m" * 80 + "a", "m" * 80 + "b", "模型", "Qwen2.5_7B+"]
    tasks = [names.task_name(run, "Infer", model, model) for model in models]
    attempts = {names.attempt_name(task, "uid", 300) for task in tasks}
    labels = {names.label_value(model) for model in models}
    assert len(attempts) == len(labels) == len(models)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]{0,55}[a-z0-9]", name) for name in attempts)
    assert all(re.fullmatch(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", label, re.ASCII) for label in labels)


@pytest.mark.parametrize(
    ("spec", "stages"),
    [
        ({"mode": "All"}, ["Infer", "Eval"]),
        ({"mode": "Infer"}, ["Infer"]),
        ({"mode": "Eval"}, ["Eval", "Eval"]),
        ({"mode": "Summarize"}, []),
        ({"mode": "Summarize", "station": {"path": "s", "read": True}}, ["Eval"]),
    ],
)
async def test_a_mode_runs_its_stages_and_what_is_scored_is_graded_again_only_when_asked(spec, stages):
    world = World(datasets=[doubling("done"), doubling("open")], **spec)
    half_answered = pair(5, "open").model_copy(update={"rows": 10, "requests": 10})
    await world.plan(pairs=[pair(0, "done", scored=True), half_answered])
    await world.finish()
    assert [task.spec.stage for task in world.tasks()] == ["Plan", *stages, "Summarize"]


async def test_an_edit_plans_again_in_the_same_experiment_unless_it_names_another():
    world = await World().plan()
    first = world.status
    await world.edit(runner={"maxNumWorkers": 2})
    (plan,) = world.tasks()
    assert (plan.spec.stage, plan.spec.experiment, plan.spec.new_experiment_for) == (
        "Plan",
        first.experiment,
        None,
    )
    assert plan.spec.plan != first.launch.plan
    await world.edit(experiment="other")
    assert (await world.plan()).status.directory == "outputs/run/other"


async def test_a_suspended_run_holds_no_task_and_resumes_from_the_same_plan():
    world = await World().plan()
    before = [task.metadata.name for task in world.tasks()]
    await world.edit(suspend=True)
    assert (world.status.phase, [task.spec.stage for task in world.tasks()]) == ("Suspended", ["Plan"])
    assert conditions(world) == {"Succeeded": "Unknown", "Finished": "False"}
    await world.edit(suspend=False)
    assert [task.metadata.name for task in world.tasks()] == before
    assert len(world.tasks("Infer", "Running")) == 1


async def test_each_new_value_of_the_annotation_is_one_rerun():
    world = await World().plan()
    launches = []
    for annotations in (
        {RERUN_ANNOTATION: "a"},
        {RERUN_ANNOTATION: "a", "x": "y"},
        {"x": "y"},
        {RERUN_ANNOTATION: "b"},
    ):
        await world.edit(annotations)
        launches.append(world.status.launch.number)
    assert launches == [2, 2, 2, 3]


async def test_rescoring_leaves_alone_the_result_of_a_dataset_that_has_no_answer_now():
    answered = pair(10, "a").model_copy(update={"pending_rows": 0, "pending_requests": 0})
    world = World(datasets=[doubling("a"), doubling("b")], mode="Eval")
    await world.plan(pairs=[answered, pair(10, "b")])
    assert [task.spec.datasets for task in world.tasks("Eval")] == [["a"]]
