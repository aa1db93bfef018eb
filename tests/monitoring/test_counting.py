"""One run's metrics, as the real controllers take it through good and bad days."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import generate_latest

from evalfleet.control.bridge.metrics import BridgeMetrics
from evalfleet.control.controllers.queue import WorkQueue
from evalfleet.control.monitoring.transitions import seconds_queued
from evalfleet.control.resources.base import RunKey, StaleError
from evalfleet.control.runners.base import Attempt
from evalfleet_api.evaltask import EvalTaskStatus
from evalfleet_api.states import DatasetState, Usage
from support.prometheus import promtool
from support.shared import REPOSITORY
from support.virtual_time import in_virtual_time
from support.world import local_model, state

ONE_TASK = {"partitioner": {"type": "Naive"}}
INTERRUPTED = 143


def progress(done, **usage):
    return {"datasets": [DatasetState(name="quiz", done=done, total=100)], "usage": Usage(**usage)}


async def inferring(measured, gpus=0, **spec):
    world = await measured(models=[local_model(gpus=gpus)], infer=ONE_TASK, **spec).plan()
    return world, infer_task(world)


def infer_task(world):
    (task,) = world.tasks("Infer")
    return task


async def test_gauges_follow_the_run_and_include_the_tasks_not_made_yet(measured):
    split = {"partitioner": {"type": "NumWorker", "numWorker": 3, "minTaskSize": 1}}
    world = await measured(models=[local_model(gpus=2)], infer=split, runner={"maxGPUs": 4}).plan()
    await world.tell(world.tasks("Infer", "Running")[0], **progress(7))

    seen = world.scrape()
    tasks = {"Succeeded": 1, "Running": 2, "Waiting": 1, "Planned": 2}
    assert seen.by("phase", "runs") == seen.by("phase", "run_phase", run="run") == {"Inferring": 1}
    assert seen.by("phase", "tasks") == seen.by("phase", "run_tasks", run="run") == tasks
    assert seen("gpus") == seen("run_gpus") == 4
    assert [seen(f"run_samples_{which}") for which in ("planned", "done", "reused")] == [100, 7, 0]
    assert seen("run_start_timestamp_seconds") == world.status.start_time.timestamp()
    assert seen.matching("run_completion_timestamp_seconds") == []

    await world.finish()

    seen = world.scrape()
    assert seen.by("phase", "runs") == seen.by("phase", "runs_finished_total") == {"Succeeded": 1}
    assert (seen.by("phase", "tasks"), seen("gpus")) == ({"Succeeded": 6}, 0)
    assert seen("run_completion_timestamp_seconds") == world.status.completion_time.timestamp()
    waits = seen.by("stage", "task_queue_duration_seconds_count")
    assert waits == {"Plan": 1, "Infer": 3, "Eval": 1, "Summarize": 1}


async def test_every_series_but_a_timestamp_is_there_from_the_start(measured):
    def series(seen):
        return {(item.name, *item.labels.values()) for item in seen.samples if "timestamp" not in item.name}

    world = measured(infer=ONE_TASK)
    first = series(world.scrape())
    await world.plan()
    await world.tell(infer_task(world), **progress(1, answered=1, rejected=1, errors=1, resent=1))
    await world.end(infer_task(world), INTERRUPTED)
    await world.finish(complete=False)

    assert series(world.scrape()) == first


async def test_usage_is_counted_once_across_reads_attempts_and_an_edit(measured):
    world, task = await inferring(measured)
    for _ in range(2):
        await world.tell(task, **progress(4, answered=4, resent=1, prompt_tokens=40, output_tokens=8))
    last = progress(5, answered=5, errors=1, resent=1, prompt_tokens=50, output_tokens=10)
    await world.end(task, INTERRUPTED, said=state(name=Attempt.current(task).name, **last))
    # The first attempt's state stands in the status until the second has counted its own.
    await world.tell(infer_task(world), phase="not start")
    await world.tell(infer_task(world), **progress(7, answered=2, rejected=3, prompt_tokens=20))
    await world.edit(seed=1)
    await world.plan()
    await world.tell(infer_task(world), **progress(1, answered=1, output_tokens=2))

    seen = world.scrape()
    for scope in ("", "run_"):
        requests = seen.by("outcome", f"{scope}requests_total")
        assert requests == {"answered": 8, "rejected": 3, "error": 1, "resent": 1}
        assert seen.by("kind", f"{scope}tokens_total") == {"prompt": 70, "output": 12}
        assert seen.by("cause", f"{scope}task_retries_total") == {"Interrupted": 1}


async def test_a_new_operator_counts_only_what_the_old_one_had_not(measured):
    world, task = await inferring(measured)
    await world.tell(task, **progress(40, answered=40))

    world.restart()
    await world.tell(task, **progress(45, answered=45))

    seen = world.scrape()
    assert seen.by("outcome", "run_requests_total") == {"answered": 5}
    assert seen.by("stage", "task_queue_duration_seconds_count") == {}
    assert seen("run_samples_done") == 45


async def test_a_task_that_reports_less_than_before_takes_no_counter_down(measured):
    world, task = await inferring(measured)
    await world.tell(task, **progress(9, answered=9))
    await world.tell(task, **progress(9, answered=2))

    assert world.scrape()("requests_total", outcome="answered") == 9


async def test_a_write_that_fails_is_counted_when_it_is_made_again(measured, monkeypatch):
    async def conflict(*_):
        raise StaleError

    world, task = await inferring(measured)
    writes = world.scrape().matching("controller_status_writes_total")
    with monkeypatch.context() as patch:
        patch.setattr(world.resources, "set_task_status", conflict)
        with pytest.raises(StaleError):
            await world.tell(task, **progress(3, answered=3))
    assert world.scrape().by("outcome", "requests_total") == {}
    assert world.scrape().matching("controller_status_writes_total") == writes

    await world.settle()

    seen = world.scrape()
    assert seen.by("outcome", "requests_total") == {"answered": 3}
    more = {
        tuple(item.labels.values()): seen("controller_status_writes_total", **item.labels) - item.value
        for item in writes
    }
    assert {labels for labels, amount in more.items() if amount} == {
        ("progress", "EvalTask"),
        ("progress", "EvalRun"),
    }


async def test_a_stall_counts_once_though_it_outlasts_the_operator_and_ends_in_a_retry(measured):
    world, task = await inferring(measured, runner={"stallTimeoutSeconds": 300})
    await world.tell(task, **progress(3))
    await world.tell(task, after=100, **progress(3))
    seen = world.scrape()
    assert seen("stalled_tasks") == seen("run_stalled_tasks") == seen("run_task_stalls_total") == 1

    world.restart()
    for after in (0, 100, 300):
        await world.tell(task, after=after, **progress(3))

    seen = world.scrape()
    assert seen.by("cause", "task_retries_total") == {"Stalled": 1}
    assert (seen("stalled_tasks"), seen("task_stalls_total")) == (0, 0)


async def test_a_second_stall_counts_and_so_does_one_that_never_shows(measured):
    world, task = await inferring(measured, runner={"stallTimeoutSeconds": 300, "retry": 0})
    for done, silence in ((1, 100), (2, 100), (3, 300)):
        await world.tell(task, steps=done, **progress(done))
        await world.tell(task, after=silence, steps=done, **progress(done))

    seen = world.scrape()
    assert (seen("task_stalls_total"), seen.by("cause", "task_retries_total")) == (3, {})
    assert seen("tasks", phase="Failed") == 1


async def test_gpu_seconds_grow_with_no_write_and_stop_when_the_task_is_deleted(measured):
    world, _ = await inferring(measured, gpus=2)
    world.now += 30
    assert world.scrape()("gpu_seconds_total") == 60

    world.now += 10
    await world.edit(suspend=True)
    world.now += 1000

    seen = world.scrape()
    assert seen("gpu_seconds_total") == seen("run_gpu_seconds_total") == 80


def at(second):
    return datetime(2026, 9, 3, tzinfo=UTC) + timedelta(seconds=second)


@pytest.mark.parametrize(
    ("before", "started", "seconds"),
    [
        pytest.param({}, at(40), 39.5, id="the first attempt waits from the task's creation"),
        pytest.param({"retry_time": at(30)}, at(40), 10, id="a later one from the end of the one before"),
        pytest.param({"retry_time": at(30), "not_before": at(38)}, at(40), 2, id="a back-off is left out"),
        pytest.param({}, at(0), 0, id="rounding makes nothing negative"),
        pytest.param({}, None, None, id="it has not begun"),
        pytest.param({"start_time": at(40)}, at(40), None, id="it had begun before"),
    ],
)
async def test_queue_time(measured, before, started, seconds):
    _, task = await inferring(measured)
    metadata = task.metadata.model_copy(update={"creation_timestamp": at(0.5)})
    task = task.model_copy(update={"metadata": metadata, "status": EvalTaskStatus(**before)})

    assert seconds_queued(task, EvalTaskStatus(start_time=started)) == seconds


@in_virtual_time
async def test_the_queue_tells_its_depth_and_how_each_pass_ended(measured):
    world, over = measured(), asyncio.Event()
    errors = [StaleError(), OSError("no API server")]

    async def reconcile(key):
        if key.name == "unlucky":
            if errors:
                raise errors.pop()
            over.set()

    for name in ("unlucky", "other", "other"):
        world.queue.add(RunKey("", name))
    assert world.scrape()("controller_queue_depth") == 2
    serving = asyncio.create_task(world.queue.serve(reconcile, 1))
    await over.wait()
    serving.cancel()
    await asyncio.wait([serving])

    seen = world.scrape()
    assert seen.by("result", "controller_passes_total") == {"ok": 2, "conflict": 1, "error": 1}
    assert (seen("controller_queue_depth"), seen("controller_pass_duration_seconds_count")) == (0, 4)


@pytest.mark.slow
async def test_promtool_finds_no_fault(measured):
    world, _ = await inferring(measured)
    await world.finish()

    result = promtool("check", "metrics", input=world.scrape().text, check=False)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


async def test_the_reference_lists_what_is_served_and_nothing_else(measured):
    world, _ = await inferring(measured)
    await world.finish()
    bridge = BridgeMetrics(WorkQueue(), list, list)
    bridge.called("Slurm", "submit", 0.1, "ok")
    text = world.scrape().text + generate_latest(bridge.registry).decode()
    page = (REPOSITORY / "docs/reference/metrics.md").read_text()

    served = set(re.findall(r"^# TYPE (evalfleet_\w+) (\w+)", text, re.MULTILINE))
    assert set(re.findall(r"^\| `(\w+)` \| (\w+)", page, re.MULTILINE)) == served
