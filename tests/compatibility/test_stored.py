"""What users stored with a release opens, whole. Never edit a release's folder to pass these."""

import json
import shutil
import subprocess

import pytest
import yaml

from evalfleet.control.cluster.bodies import read_run, read_task
from evalfleet.control.runners.base import Running
from evalfleet_task.tasks import load_task
from support.endpoint import question_of
from support.judging import asked_of, model_or_judge
from support.local import BIN, Project
from support.sample import UNANSWERED
from support.shared import read_jsonl
from support.world import World


class Sample(Project):
    """A copy of the release's project, elsewhere than it was written and with another endpoint."""

    def __init__(self, release, folder, url):
        super().__init__(shutil.copytree(release / "project", folder))
        self.original = release / "project"
        self.spec = yaml.safe_load(self.file.read_text())["spec"]
        for model in (*self.spec["models"], *self.spec["judges"]):
            model["openAI"] |= {"baseURL": url, "movedFrom": model["openAI"]["baseURL"]}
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
def test_the_manifest_as_it_was_has_nothing_left_to_ask_and_at_another_address_its_unpinned_model_has(sample):
    def left():
        plan = sample.command("run", sample.file, "-r", "whole", "--dry-run")
        return {pair["model"] for pair in plan["plan"]["pairs"] if pair["pendingRequests"]}

    for model in sample.spec["models"]:
        del model["openAI"]["movedFrom"]
    sample.write(**sample.spec)
    assert left() == {"unpinned"}
    shutil.copy(sample.original / "run.yaml", sample.file)
    assert left() == set()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["all", "viz"])
def test_a_score_that_its_grader_got_wrong_is_graded_again_from_the_stored_answers(sample, endpoint, mode):
    """It stands for any mended scorer: no grader of today gives what these files hold."""
    for file in sample.folder.glob("work/whole/[rs]*/**/*.json"):
        file.write_text(file.read_text().replace("75.0", "12.5"))
    gates = [
        {"dataset": name, "maxDrop": 0, "baseline": {"experiment": "whole"}} for name in ("quiz", "judged")
    ]
    sample.write(**sample.spec | {"models": sample.spec["models"][:1], "gates": gates})

    later = sample.run("--station-path", sample.folder / "station", "--read-from-station")
    assert [gate["baselineValue"] for gate in later.summary["gates"]] == [75, 75]
    compared = sample.command("compare", "work/whole", later.directory)
    assert {metric["difference"] for item in compared["comparisons"] for metric in item["metrics"]} == {0}
    assert "was graded by other code, so its answers were graded again" in " ".join(compared["notes"])

    sample.write(**sample.spec)
    assert holds(sample.run("-r", "whole", "-m", mode).summary["scores"], sample.scores("whole"))
    assert endpoint.requests == []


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

    # Release 0.1.0 gave every metric the counts of the primary one.
    then = [{name: one[name] for name in one.keys() - {"outcomes"}} for one in sample.scores("local")]
    assert holds(result.summary["scores"], then)
    assert [one["outcomes"]["correct"] for one in result.summary["scores"]] == [
        one["value"] / 100 * one["rows"] for one in then
    ]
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
