"""Stuck tasks are told from slow ones, and reading progress has a bounded cost."""

from collections import Counter

import pytest

from evalfleet.control.runners.base import Attempt, Ended, Output, Pace
from evalfleet_api.states import DatasetState
from support.world import World, state


def at(done):
    return [DatasetState(name="quiz", phase="inferencing", done=done, total=100)]


async def running(**runner):
    world = await World(runner=runner).plan()
    return world, await world.tell(world.tasks("Infer")[0], steps=1, datasets=at(1))


async def test_a_task_that_is_alive_and_stands_still_is_shown_as_stalled_then_stopped_and_retried():
    world, task = await running()
    assert not (await world.tell(task, after=59, steps=1, datasets=at(1))).status.stalled
    assert (await world.tell(task, after=1, steps=1, datasets=at(1))).status.stalled
    assert (world.status.reason, world.status.message.endswith("it is stopped after 15m")) == (
        "Stalled",
        True,
    )

    writes = world.writes
    await world.tell(task, after=839, steps=1, datasets=at(1))
    assert (world.writes, world.runner.cancelled[1:]) == (writes, [])

    status = (await world.tell(task, after=1, steps=1, datasets=at(1))).status
    assert world.runner.cancelled[1:] == [Attempt.current(task).name]
    assert (status.attempt, status.failures, status.last_ending) == (2, 1, "Stalled")
    assert status.last_error == "attempt 1 failed: it stalled, with no progress for 15m"


async def test_a_stall_that_passes_is_forgotten():
    world, task = await running()
    assert (await world.tell(task, after=800, steps=1)).status.stalled
    assert not (await world.tell(task, after=1, steps=2)).status.stalled
    assert (await world.tell(task, after=800, steps=2)).status.attempt == 1


async def test_a_stall_outlasts_a_restart_of_the_controller_and_is_timed_anew():
    world, task = await running()
    await world.tell(task, after=800, steps=1)
    world.restart()
    for after in (0, 10, 800):
        assert (await world.tell(task, after=after, steps=1)).status.stalled
    assert (await world.tell(task, after=90, steps=1)).status.attempt == 2


async def test_one_long_answer_is_no_stall():
    world, task = await running(stallTimeoutSeconds=5)
    for steps in range(2, 6):
        status = (await world.tell(task, after=3600, steps=steps, datasets=at(1))).status
        assert (status.reason, status.attempt) == ("Running", 1)


async def test_with_a_timeout_of_zero_a_stall_is_only_shown():
    world, task = await running(stallTimeoutSeconds=0)
    status = (await world.tell(task, after=10**6, steps=1)).status
    assert (status.stalled, status.attempt) == (True, 1)


async def test_a_short_timeout_does_not_fall_between_two_records_of_a_long_task():
    world, task = await running(stallTimeoutSeconds=1)
    assert (await world.tell(task, after=29, steps=1, elapsed_seconds=10**5)).status.reason == "Running"
    assert (await world.tell(task, after=1, steps=1, elapsed_seconds=10**5)).status.attempt == 2


@pytest.mark.parametrize("outage", ["the log", "the controller"])
async def test_time_in_which_nothing_could_be_read_is_not_held_against_a_task(outage):
    world, task = await running()
    world.now += 10**5
    if outage == "the log":
        world.runner.outputs[Attempt.current(task).name] = Output(readable=False)
    else:
        world.restart()
    await world.settle()
    assert (world.tasks("Infer")[0].status.reason, world.runner.cancelled[1:]) == ("Running", [])


async def test_a_task_that_never_writes_a_record_has_five_minutes_to_begin():
    world = await World(runner={"stallTimeoutSeconds": 5}).plan()
    attempts = []
    for world.now in (299, 300):
        attempts.append((await world.settle()).tasks("Infer")[0].status.attempt)
    assert attempts == [1, 2]


async def test_an_endpoint_that_only_fails_is_shown_as_a_stall_and_left_to_the_requests_own_retries():
    world, task = await running(stallTimeoutSeconds=90)
    status = (await world.tell(task, after=10**4, steps=2, datasets=at(1), trouble="HTTP 503")).status
    assert (status.message, status.attempt) == ("no answer for over 30s: HTTP 503", 1)
    status = (await world.tell(task, after=60, steps=3, datasets=at(2), trouble="HTTP 503")).status
    assert not status.stalled


async def test_reads_in_which_warnings_hide_the_record_do_not_restart_the_clock_of_such_trouble():
    world, task = await running()
    await world.tell(task, after=50, steps=2, datasets=at(1), trouble="HTTP 503")
    world.runner.outputs[Attempt.current(task).name] = Output(last_line="sending the request again")
    await world.settle()
    assert (await world.tell(task, after=10, steps=3, datasets=at(1), trouble="HTTP 503")).status.stalled


async def test_loading_is_no_stall_until_its_own_time_is_up():
    world, task = await running(stallTimeoutSeconds=5, loadTimeoutSeconds=1000)
    for steps, after in enumerate((1, 999), 2):
        status = (await world.tell(task, after=after, steps=steps, phase="loading model")).status
        assert (status.reason, status.message) == ("Running", "loading model")
    status = (await world.tell(task, after=1, steps=9, phase="loading model")).status
    assert "it was still loading model after 16m" in status.last_error


async def test_a_log_that_stays_unreadable_is_named_until_it_can_be_read():
    world, task = await running()
    world.runner.outputs[Attempt.current(task).name] = Output(last_line="kubelet is away", readable=False)
    for world.now in (1, 31):
        await world.settle()
    assert world.status.message.endswith("kubelet is away")
    assert (await world.tell(task, steps=2)).status.reason == "Running"


async def crowd(size):
    infer = {"partitioner": {"type": "NumWorker", "numWorker": size, "minTaskSize": 1}}
    world = await World(infer=infer, runner={"maxNumWorkers": size}).plan(size)
    world.runner.pace = Pace(interval_seconds=2, reads_per_second=10)
    world.restart()
    return await world.settle()


async def test_progress_costs_the_same_writes_a_second_however_many_tasks_run_and_each_has_its_turn():
    world = await crowd(200)
    names = [Attempt.current(task).name for task in world.tasks("Infer", "Running")]
    world.runner.reads.clear()
    writes = []
    # Half a minute, an outage after which every read is due, and half a minute more.
    for second in (*range(1, 31), *range(1000, 1030)):
        world.now, before = second, world.writes
        world.runner.outputs |= dict.fromkeys(names, Output(state(steps=second, datasets=at(second % 100))))
        await world.settle()
        writes.append(world.writes - before)
    assert len(names) == 200
    assert 10 <= max(writes) <= 20
    assert set(Counter(world.runner.reads).values()) <= {2, 3, 4}
    assert set(world.runner.reads) == set(names)


async def test_a_change_of_phase_does_not_wait_for_its_turn():
    world = await crowd(200)
    world.now = 1000
    await world.settle()
    last = world.tasks("Infer")[-1]
    world.runner.seen[Attempt.current(last).name] = Ended(0)
    assert len((await world.settle()).tasks("Infer", "Succeeded")) == 1
