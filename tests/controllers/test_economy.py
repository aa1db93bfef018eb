"""What the controllers leave undone so that thousands of tasks stay cheap, and what they still notice."""

import asyncio
from collections import Counter

import pytest

from evalfleet.control.controllers import manager
from evalfleet.control.controllers.pacing import Line
from evalfleet.control.controllers.queue import WorkQueue
from evalfleet.control.controllers.runs import RunController
from evalfleet.control.controllers.tasks import TaskController
from evalfleet.control.resources.base import RunKey
from evalfleet.control.runners.base import Attempt, Ended, Output, Pace, Queued
from evalfleet_api.states import DatasetState
from support.world import World, state


async def crowd(size):
    infer = {"partitioner": {"type": "NumWorker", "numWorker": size, "minTaskSize": 1}}
    world = await World(infer=infer, runner={"maxNumWorkers": size}).plan(size)
    world.runner.reads.clear()
    return world


def count_polls(world):
    polled, poll = [], world.runner.poll

    async def counted(attempts):
        polled.extend(attempt.name for attempt in attempts)
        return await poll(attempts)

    world.runner.poll = counted
    return polled


async def at_rest(world):
    world.runner.pace = Pace(interval_seconds=2, reads_per_second=10)
    tasks = TaskController(world.resources, world.runner, lambda: world.now)
    await tasks.reconcile(world.resources.key)
    return tasks


async def test_between_passes_each_task_has_its_turn_and_only_it_is_looked_at():
    world = await crowd(50)
    tasks, writes = await at_rest(world), world.writes
    polled = count_polls(world)
    while len(world.runner.reads) < 100:
        world.now += await tasks.read_progress_only(world.resources.key)
    assert len(set(world.runner.reads)) == 50
    assert len(polled) < 1.2 * len(world.runner.reads)
    assert world.writes == writes


async def test_after_an_outage_reads_go_back_to_one_wakening_a_second_and_none_is_passed_over():
    world = await crowd(50)
    tasks, wakenings = await at_rest(world), 0
    world.now = 1000
    while world.now < 1006:
        # Timers are late, by more or less.
        world.now += await tasks.read_progress_only(world.resources.key) + 0.2 * (wakenings % 2)
        wakenings += 1
    assert (wakenings <= 5, len(set(world.runner.reads))) == (True, 50)


async def test_progress_that_is_read_between_passes_is_written():
    world = await crowd(1)
    tasks, (task,) = await at_rest(world), world.tasks("Infer")
    datasets = [DatasetState(name="quiz", done=1, total=2)]
    world.runner.outputs[Attempt.current(task).name] = Output(state(phase="inferencing", datasets=datasets))
    world.now += 1
    await tasks.read_progress_only(world.resources.key)
    assert world.tasks("Infer")[0].status.progress == "1/2"


async def test_an_end_that_no_event_announced_calls_for_a_pass_at_the_tasks_turn():
    world = await crowd(1)
    tasks = await at_rest(world)
    world.runner.seen[Attempt.current(world.tasks("Infer")[0]).name] = Ended(None, disrupted=True)
    world.now += 1
    assert await tasks.read_progress_only(world.resources.key) is None


async def test_a_queued_task_is_looked_at_again_though_others_only_have_their_progress_read():
    world = await crowd(2)
    world.runner.seen[Attempt.current(world.tasks("Infer")[0]).name] = Queued()
    tasks = await at_rest(world)
    while (delay := await tasks.read_progress_only(world.resources.key)) is not None and world.now < 60:
        world.now += delay
    assert world.now == 10


async def test_only_a_timer_after_a_pass_that_went_well_gets_the_lesser_pass():
    queue, key, passes, done = WorkQueue(), RunKey("team", "run"), [], asyncio.Event()

    async def make(kind):
        passes.append(kind)
        if len(passes) == 2:
            queue.add(key)
        elif len(passes) == 4:
            raise OSError("the server is away")
        elif len(passes) == 5:
            return done.set()
        return 0

    queue.add(key)
    serving = asyncio.create_task(queue.serve(lambda _: make("whole"), 1, lambda _: make("lesser")))
    await done.wait()
    serving.cancel()
    assert passes == ["whole", "lesser", "whole", "lesser", "whole"]


@pytest.mark.parametrize(("also_waits", "whole_passes"), [(None, 1), (60, 4)])
async def test_reading_progress_takes_whole_passes_only_while_something_else_waits(also_waits, whole_passes):
    world, queue, passes, done = await crowd(1), WorkQueue(), Counter(), asyncio.Event()

    async def also(_):
        passes["whole"] += 1
        return also_waits

    def count(*_):
        passes["all"] += 1
        if passes["all"] == 4:
            done.set()

    queue.on_pass = count
    queue.add(world.resources.key)
    serving = asyncio.create_task(
        manager.serve(
            queue, world.resources, world.runner, world.site, also=[also], all_changes_are_announced=True
        )
    )
    await done.wait()
    serving.cancel()
    assert (passes["whole"], len(world.runner.reads)) == (whole_passes, 4)


async def test_a_runs_counts_wait_for_their_turn_and_its_phase_and_troubles_do_not():
    world = await crowd(5)
    runs = RunController(world.resources, world.site, count_writes_per_second=1, clock=lambda: world.now)
    tasks, key, infer = (
        TaskController(world.resources, world.runner),
        world.resources.key,
        world.tasks("Infer"),
    )

    async def end(task, code=0):
        world.runner.seen[Attempt.current(task).name] = Ended(code)
        await tasks.reconcile(key)
        return await runs.reconcile(key), world.status.tasks.succeeded

    assert [await end(task) for task in infer[:3]] == [(None, 2), (1, 2), (1, 2)]
    world.now += 1
    assert (await runs.reconcile(key), world.status.tasks.succeeded) == (None, 4)
    assert (await end(infer[3], code=2), world.status.reason) == ((None, 4), "InvalidInput")
    assert (await end(infer[4]), world.status.phase) == ((None, 5), "Evaluating")


def test_runs_write_their_counts_in_the_order_in_which_they_asked():
    line = Line(per_second=4)
    assert [line.wait(key, 10) for key in "abcb"] == [0, 0.25, 0.5, 0.25]
    line.leave("a")
    assert [line.wait(key, 10.25) for key in "abc"] == [0.5, 0, 0.25]


async def test_logs_that_hang_keep_no_other_task_from_being_read():
    world = await crowd(300)
    tasks, read = await at_rest(world), world.runner.read
    hung = {Attempt.current(task).name for task in world.tasks("Infer")[::100]}

    async def slowly(attempt, *, ended):
        world.now += 10 * (attempt.name in hung)
        return await read(attempt, ended=ended)

    world.runner.read = slowly
    world.runner.reads.clear()
    while world.now < 200:
        delay = await tasks.read_progress_only(world.resources.key)
        world.now += delay
    assert len(set(world.runner.reads)) == 300


async def test_a_task_that_stays_in_trouble_does_not_make_every_count_urgent():
    world = await crowd(10)
    key, (*others, stuck) = world.resources.key, world.tasks("Infer")
    runs = RunController(world.resources, world.site, count_writes_per_second=4, clock=lambda: 0.0)
    tasks, statuses = TaskController(world.resources, world.runner), []
    world.runner.seen[Attempt.current(stuck).name] = Queued("Unschedulable", "no GPU", "pod")
    for task in others:
        world.runner.seen[Attempt.current(task).name] = Ended(0)
        await tasks.reconcile(key)
        await runs.reconcile(key)
        statuses.append(world.status)
    assert statuses[0].reason == "Unschedulable"
    assert statuses[1:] == [statuses[1]] * 8
