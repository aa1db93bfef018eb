"""The task controller's decisions: retries, caps and adoption."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from evalfleet.control.controllers import task_decisions
from evalfleet.control.runners.base import Attempt, Ended, Output, Running
from support.manifests import doubling
from support.world import World, local_model, state

NOW = datetime(2026, 9, 3, tzinfo=UTC)
SHARDED = {"partitioner": {"type": "NumWorker", "numWorker": 6}}


async def after(endings, retry, stage="Infer"):
    world = await World(runner={"retry": retry}).plan()
    (task,) = world.tasks(stage)
    for ending in endings:
        task = task.model_copy(
            update={"status": task_decisions.observe(task, ending, Output(last_line="boom"), NOW)}
        )
    return task.status


@pytest.mark.parametrize(
    ("endings", "retry", "phase", "attempt"),
    [
        ([Ended(1)], 0, "Failed", 1),
        ([Ended(1), Ended(137)], 2, "Waiting", 3),
        ([Ended(1)] * 3, 2, "Failed", 3),
        ([Ended(1), Ended(0)], 2, "Succeeded", 2),
        ([Ended(2)], 2, "Failed", 1),
        ([Ended(4)], 2, "Failed", 1),
        ([Ended(143), Ended(137, disrupted=True), Ended(None, disrupted=True)], 0, "Waiting", 4),
        ([Ended(143)] * 201, 0, "Failed", 201),
    ],
)
async def test_only_failures_that_may_pass_use_up_retries(endings, retry, phase, attempt):
    status = await after(endings, retry)
    assert (status.phase, status.attempt) == (phase, attempt)


async def test_retries_back_off_and_show_the_last_line():
    status = await after([Ended(1)] * 3, retry=5)
    assert status.not_before == NOW + timedelta(seconds=4)
    assert status.message == "attempt 3 failed: exit code 1; its last line was: boom"


async def test_a_plan_whose_report_was_lost_runs_again():
    status = await after([Ended(0)], retry=0, stage="Plan")
    assert (status.phase, status.attempt) == ("Waiting", 2)
    assert (await after([Ended(0)] * 4, retry=0, stage="Plan")).phase == "Failed"


async def test_the_worker_cap_covers_both_stages_unless_one_has_its_own():
    spec = {"datasets": [doubling(name) for name in "abcd"], "runner": {"maxNumWorkers": 2}}
    naive = {"partitioner": {"type": "Naive"}}
    for infer, running in [(naive, 2), (naive | {"runner": {"maxNumWorkers": 2}}, 3)]:
        world = await World(**spec, infer=infer).plan()
        assert len(world.tasks(phase="Running")) == 2
        await world.end(world.tasks("Infer")[0])
        assert len(world.tasks(phase="Running")) == running
        assert len(world.tasks("Eval", "Running")) == 1


async def test_small_tasks_do_not_starve_a_large_one_of_gpus():
    models = [local_model("a", 1), local_model("large", 4), local_model("b", 1)]
    world = await World(models=models, runner={"maxGPUs": 4}).plan(16)
    order = []
    while running := world.tasks("Infer", "Running"):
        order.append([task.spec.model for task in running])
        await world.end(running[0])
    assert order == [["a"], ["large"], ["b"]]


async def test_the_tasks_that_are_due_a_worker_exist_first_however_the_api_server_orders_creations():
    world = World(infer=SHARDED, runner={"maxNumWorkers": 2})
    create = world.resources.create_task

    async def last_first(task):
        for _ in range(10 - task.spec.position):
            await asyncio.sleep(0)
        await create(task)

    world.resources.create_task = last_first
    await world.plan()
    assert [task.spec.position for task in world.tasks("Infer")] == [1, 0, 5, 4, 3, 2]


async def test_an_attempt_that_was_submitted_but_not_recorded_is_adopted_and_counted():
    world = await World(infer=SHARDED, runner={"maxNumWorkers": 1}).plan()
    first, *_, last = world.tasks("Infer")
    world.runner.seen[Attempt.current(last).name] = Running("77")
    submitted = list(world.runner.submitted)
    world.restart()
    await world.end(first, said=state())
    assert [task.status.process for task in world.tasks("Infer", "Running")] == ["77"]
    assert world.runner.submitted == submitted


async def test_a_vanished_attempt_is_replaced():
    world = await World(runner={"retry": 0}).plan()
    world.runner.seen.clear()
    (task,) = (await world.settle()).tasks("Infer")
    assert (task.status.phase, task.status.attempt) == ("Running", 2)
    assert world.runner.cancelled == world.runner.submitted[:-1]


async def test_a_record_in_which_only_the_clock_moved_costs_no_write():
    world = await World().plan()
    name = Attempt.current(world.tasks("Infer")[0]).name
    writes = []
    for seconds in (1, 2):
        world.runner.outputs[name] = Output(state(phase="loading model", elapsed_seconds=seconds))
        writes.append((await world.settle()).writes)
    assert writes[0] == writes[1]
    assert world.tasks("Infer")[0].status.message == "loading model"
