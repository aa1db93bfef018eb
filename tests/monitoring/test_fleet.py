"""Many runs: the caps, and series that come and go."""

from datetime import UTC, datetime

import pytest

from evalfleet.control.controllers.queue import WorkQueue
from evalfleet.control.monitoring import gauges
from evalfleet.control.monitoring.collector import Metrics
from evalfleet.control.resources.base import RunKey, run_key_of
from evalfleet_api.evalrun import EvalRun, EvalRunStatus, Launch
from evalfleet_api.evaltask import EvalTask, EvalTaskSpec, EvalTaskStatus
from evalfleet_api.meta import Metadata, OwnerReference
from evalfleet_api.states import Usage
from evalfleet_api.summary import Score
from support.world import state


class Fleet:
    """Resources that the test fills. Of two runs of one name, the later is current, as in the cache."""

    def __init__(self):
        self.all_runs, self.all_tasks, self.now, self._queue = [], [], 0, WorkQueue()
        self.metrics = Metrics(
            self, self._queue, lambda: self.all_runs, component="operator", clock=lambda: self.now
        )

    def run(self, key):
        named = (run for run in reversed(self.all_runs) if (run.metadata.namespace, run.metadata.name) == key)
        return next(named, None)

    def tasks(self, key):
        return [task for task in self.all_tasks if run_key_of(task) == key]

    async def set_task_status(self, task, status):
        self.all_tasks[self.all_tasks.index(task)] = task.model_copy(update={"status": status})
        self.on_task_write(task, status)

    def add(self, name, phase="Inferring", *, namespace="team", uid=None, made=1, ended=None, scores=()):
        metadata = Metadata(name=name, namespace=namespace, uid=uid or name, creation_timestamp=day(made))
        launch = Launch(number=1, plan="plan", spec_digest="")
        status = EvalRunStatus(phase=phase, launch=launch, completion_time=day(ended), scores=scores)
        self.all_runs.append(EvalRun(metadata=metadata, spec=None, status=status))
        return self.all_runs[-1]

    def add_task(self, run, plan="plan", gpus=0):
        owner = OwnerReference(
            api_version="v", kind="EvalRun", name=run.metadata.name, uid=run.metadata.uid, controller=True
        )
        name = f"task-{len(self.all_tasks)}"
        task = EvalTask.model_construct(
            metadata=Metadata(name=name, namespace="team", uid=name, owner_references=[owner]),
            spec=EvalTaskSpec.model_construct(stage="Infer", plan=plan),
            status=EvalTaskStatus(phase="Running", gpus=gpus),
        )
        self.all_tasks.append(task)
        self.passes(run)
        return task

    async def answers(self, task, answered):
        status = task.status.model_copy(update={"state": state(usage=Usage(answered=answered))})
        await self.set_task_status(task, status)

    def passes(self, run):
        self._queue.on_pass(RunKey(run.metadata.namespace, run.metadata.name), 0, "ok")


def day(number):
    return number and datetime(2026, 9, number, tzinfo=UTC)


def score(dataset="quiz", value=50.0, **fields):
    given = {"model": "m", "version": "abc", "metric": "accuracy", "mode": "gen", "rows": 1, "outcomes": {}}
    return Score(**given | fields, dataset=dataset, value=value)


@pytest.fixture
def fleet():
    return Fleet()


async def test_a_deleted_runs_series_go_and_the_fleets_counters_stay(fleet, scrape):
    run = fleet.add("nightly", scores=[score()])
    await fleet.answers(fleet.add_task(run, gpus=1), 5)
    assert scrape(fleet.metrics)("run_requests_total", run="nightly", outcome="answered") == 5

    fleet.now += 10
    fleet.all_runs.remove(run)
    fleet.passes(run)
    fleet.now += 1000

    seen = scrape(fleet.metrics)
    assert "nightly" not in seen.text
    assert (seen("requests_total", outcome="answered"), seen("gpu_seconds_total"), seen("gpus")) == (5, 10, 0)


async def test_a_new_run_of_the_same_name_inherits_nothing_even_while_the_old_one_lingers(fleet, scrape):
    old = fleet.add("nightly", uid="old", scores=[score()])
    first, second = fleet.add_task(old, gpus=1), fleet.add_task(old)
    await fleet.answers(first, 5)
    fleet.now += 10

    fleet.passes(fleet.add("nightly", "Planning", uid="new"))
    await fleet.answers(second, 2)
    fleet.now += 10

    seen = scrape(fleet.metrics)
    assert seen.by("phase", "runs") == seen.by("phase", "run_phase") == {"Planning": 1}
    assert {item.name for item in seen.samples if "run" in item.labels and item.value} == {
        "evalfleet_run_phase"
    }
    assert (seen("requests_total", outcome="answered"), seen("gpu_seconds_total")) == (7, 10)


def test_a_task_of_an_earlier_plan_is_not_the_runs_work_but_holds_its_gpus(fleet, scrape):
    fleet.add_task(fleet.add("nightly"), plan="earlier", gpus=2)

    seen = scrape(fleet.metrics)
    assert (seen.by("phase", "run_tasks"), seen("run_gpus")) == ({}, 2)


def test_runs_of_one_name_in_two_namespaces_are_told_apart(fleet, scrape):
    fleet.add("nightly", namespace="a", uid="a")
    fleet.add("nightly", None, namespace="b", uid="b")

    seen = scrape(fleet.metrics)
    assert seen.by("phase", "run_phase", namespace="a") == {"Inferring": 1}
    assert seen.by("phase", "run_phase", namespace="b") == {"Planning": 1}


@pytest.mark.parametrize(
    ("room", "kept"),
    [(1, {"older"}), (2, {"older", "newer"}), (3, {"older", "newer", "ended-last"})],
)
def test_the_cap_keeps_live_runs_and_then_the_latest_and_the_fleet_counts_all(fleet, scrape, room, kept):
    oldest = {f"oldest-{number}" for number in range(gauges.MAX_RUNS - room)}
    for name in oldest:
        fleet.add(name, made=4)
    fleet.add("suspended", "Suspended", made=1)
    fleet.add("ended-first", "Succeeded", made=2, ended=3, scores=[score()])
    fleet.add("ended-last", "Failed", made=1, ended=9)
    fleet.add("newer", made=6)
    fleet.add("older", made=5)

    seen = scrape(fleet.metrics)
    assert {item.labels["run"] for item in seen.samples if "run" in item.labels} == oldest | kept
    assert (seen("omitted_runs"), seen("omitted_scores")) == (5 - room, 1)
    phases = {"Inferring": len(oldest) + 2, "Suspended": 1, "Succeeded": 1, "Failed": 1}
    assert seen.by("phase", "runs") == phases


def test_the_number_of_series_is_bounded(fleet, scrape):
    scores = [score(f"set-{number}") for number in range(15)]
    for number in range(gauges.MAX_RUNS + 50):
        fleet.add(f"run-{number}", "Succeeded", ended=2, scores=scores)

    seen = scrape(fleet.metrics)
    assert len(seen.matching("run_score")) == gauges.MAX_SCORES
    assert seen("omitted_scores") == 15 * (gauges.MAX_RUNS + 50) - gauges.MAX_SCORES
    assert len(seen.samples) < 10_000


def test_a_score_is_labelled_with_its_unit_and_direction(fleet, scrape):
    fleet.add("nightly", scores=[score(), score("wiki", 4321.5, unit="Plain", higher_is_better=False)])
    seen = scrape(fleet.metrics)
    assert seen("run_score", dataset="quiz", unit="Percent", better="higher") == 50
    assert seen("run_score", dataset="wiki", unit="Plain", better="lower") == 4321.5


def test_only_whole_datasets_with_a_value_get_a_score_and_odd_names_stay_text(fleet, scrape):
    odd = 'a "b"\\\n中'
    scores = [score(), score(), score(subset="part", value=1), score("withheld", None), score(odd, 0)]
    fleet.add("nightly", "Failed", scores=[*scores, score("x" * 5000)])

    found = scrape(fleet.metrics).matching("run_score", model="m", dataset_version="abc", metric="accuracy")
    assert [(item.labels["dataset"], item.value) for item in found] == [
        ("quiz", 50),
        (odd, 0),
        ("x" * 200, 50),
    ]
