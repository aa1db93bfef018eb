"""What was written with or against a release still works. Never edit a release's folder to pass these."""

import json
import shutil
import subprocess

import pytest
import yaml

from evalfleet.cluster.bodies import read_run, read_task
from evalfleet.runners.base import Running
from evalfleet_api import __version__
from evalfleet_task.tasks import load_task
from support.endpoint import question_of
from support.judging import asked_of, model_or_judge
from support.local import BIN, Project
from support.sample import RELEASES, UNANSWERED
from support.shared import REPOSITORY, read_jsonl
from support.surface import surface
from support.world import World


@pytest.fixture(params=sorted(RELEASES.glob("[0-9]*")), ids=lambda path: path.name)
def release(request):
    return request.param


class Sample(Project):
    """A copy of the release's project, elsewhere than it was written and with another endpoint."""

    def __init__(self, release, folder, url):
        super().__init__(shutil.copytree(release / "project", folder))
        self.original = release / "project"
        self.spec = yaml.safe_load(self.file.read_text())["spec"]
        for model in (*self.spec["models"], *self.spec["judges"]):
            model["openAI"]["baseURL"] = url
        self.write(**self.spec)

    def scores(self, experiment):
        (summary,) = self.original.glob(f"work/{experiment}/summary/*.json")
        return json.loads(summary.read_text())["scores"]

    def command(self, *arguments):
        done = subprocess.run(
            [BIN / "evalfleet", *arguments, "-o", "json"], cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


@pytest.fixture
def sample(release, tmp_path, endpoint):
    endpoint.script = model_or_judge
    sample = Sample(release, tmp_path / "moved", endpoint.url)
    yield sample
    sample.close()


def holds(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(name in now and holds(now[name], then[name]) for name in then)
    if isinstance(then, list):
        return isinstance(now, list) and len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_this_version_has_its_sample_and_its_chart():
    assert (RELEASES / __version__).is_dir(), "run `make freeze`"
    chart = yaml.safe_load((REPOSITORY / "charts/evalfleet/Chart.yaml").read_text())
    assert chart["appVersion"] == __version__


def test_no_public_name_is_gone_and_none_is_newly_required(release):
    then, now = set((release / "surface.txt").read_text().splitlines()), set(surface())
    known = {line.split()[1] for line in then if line.startswith("field ")}
    parents = {path.rpartition(".")[0] for path in known}

    assert sorted(line for line in then - now if not line.startswith("required ")) == []
    required = [line.split()[1] for line in now - then if line.startswith("required ")]
    assert [path for path in required if path.rpartition(".")[0] in parents] == []


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["all", "eval", "viz"])
def test_a_whole_experiment_gives_its_results_again_without_a_request(sample, endpoint, mode):
    result = sample.run("-r", "whole", "-m", mode)

    assert endpoint.requests == []
    assert holds(result.summary["scores"], sample.scores("whole"))
    files = sorted(sample.original.glob("work/whole/results/*/*.jsonl"))
    assert files
    for file in files:
        assert holds(result.rows(file.parent.name, file.stem), read_jsonl(file))


@pytest.mark.slow
def test_an_unfinished_experiment_asks_only_what_it_lacks(sample, endpoint):
    sample.write(**sample.spec | {"models": sample.spec["models"][:1]})

    result = sample.run("-r", "partial")

    # Two repeats of one dataset, and the judged one.
    assert asked_of(endpoint, "served") == [UNANSWERED] * 3
    assert len(asked_of(endpoint, "judge")) == 1
    assert holds(
        result.summary["scores"], [one for one in sample.scores("whole") if one["model"] == "served"]
    )


@pytest.mark.slow
def test_a_station_serves_a_new_experiment_and_an_experiment_is_a_baseline(sample, endpoint):
    gates = [{"dataset": "both", "maxDrop": 0, "baseline": {"experiment": "whole"}}]
    sample.write(**sample.spec | {"models": sample.spec["models"][:1], "gates": gates})

    result = sample.run("--station-path", sample.folder / "station", "--read-from-station")

    assert list(map(question_of, endpoint.requests)) == []
    (gate,) = result.summary["gates"]
    assert (gate["passed"], gate["baselineValue"]) == (True, gate["value"])


@pytest.mark.slow
def test_a_local_models_answers_are_found_again(sample):
    sample.file = sample.folder / "local.yaml"
    before = set(sample.folder.glob("work/local/predictions/**/*"))

    result = sample.run("-r", "local")

    assert holds(result.summary["scores"], sample.scores("local"))
    assert set(sample.folder.glob("work/local/predictions/**/*")) == before


@pytest.mark.slow
def test_the_board_and_compare_read_an_experiment(sample):
    (board,) = sample.command("board", "work/whole")["runs"]
    compared = sample.command("compare", "work/whole", "--model-a", "served", "--model-b", "unpinned")

    assert (board["phase"], len(board["scores"])) == ("Succeeded", len(sample.scores("whole")))
    assert board["rows"]
    assert {item["a"]["dataset"]: item["paired"] for item in compared["comparisons"]} == {
        "quiz": 4,
        "judged": 4,
    }


def test_the_task_files_load(release):
    files = release.glob("project/work/*/attempts/*/task.json")

    assert {load_task(file).file.stage for file in files} == {"Plan", "Infer", "Eval", "Summarize"}


async def test_an_upgraded_operator_adopts_a_run_and_starts_nothing_twice(release):
    stored = json.loads((release / "resources.json").read_text())
    world = World()
    world.resources.current = read_run(stored["run"])
    for task in map(read_task, stored["tasks"]):
        await world.resources.set_task_status(task, task.status)
    world.runner.seen = {job: Running("1") for job in stored["jobs"]}
    assert holds(world.resources.current.dump(), stored["run"])
    assert holds([task.dump() for task in world.tasks()], stored["tasks"])

    await world.settle()

    assert (world.runner.submitted, world.runner.cancelled) == ([], [])
    assert [task.metadata.uid for task in world.tasks()] == [
        task["metadata"]["uid"] for task in stored["tasks"]
    ]
    await world.finish()
    assert (world.status.phase, world.status.launch.number) == ("Succeeded", 1)
