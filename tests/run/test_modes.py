"""--reuse, --mode, --dry-run and the station's flags."""

import pytest

from support.manifests import doubling, served

pytestmark = pytest.mark.slow

ACCURACY = ("served", "quiz", "accuracy")


@pytest.fixture
def write(project, endpoint):
    def write(dataset=None, **spec):
        project.write(
            models=[served(endpoint.url, revision="r1")], datasets=[doubling(**dataset or {})], **spec
        )

    project.quiz(8)
    write()
    return write


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_stages_run_one_by_one(project, endpoint, write):
    inferred = project.run("-m", "infer")
    assert (inferred.summary["complete"], inferred.summary["scores"]) == (True, [])
    assert not {"results", "summary"} & {path.name for path in inferred.directory.iterdir()}
    assert "use mode Eval" in project.run("-r", "-m", "viz", expect=2).stderr

    assert project.run("-r", inferred.directory.name, "-m", "eval").values == {ACCURACY: 75}
    summarised = project.run("--reuse", "--mode", "viz")
    assert (summarised.values, len(summarised.tasks("Eval"))) == ({ACCURACY: 75}, 1)
    assert len(list(summarised.directory.glob("summary/*.csv"))) == 2

    write({"scorer": {"type": "Exact"}})
    assert project.run("-r", "-m", "eval").values == {ACCURACY: 0}
    assert endpoint.asked.total() == 8


def test_rescoring_with_nothing_to_reuse_is_an_error_that_changes_nothing(project, write):
    for flags in (["-m", "eval"], ["-m", "viz", "-r"], ["-m", "eval", "-r", "20260903_120000"]):
        assert "works on an existing experiment" in project.run(*flags, expect=2).stderr
    assert project.experiments() == []

    results = project.run().directory / "results"
    before = snapshot(results)
    write({"prompt": "Twice {{ number }}"})
    assert "nothing to reuse" in (refusal := project.run("-r", "-m", "eval", expect=2).stderr)
    assert "the prompt is new or changed" in refusal
    assert snapshot(results) == before


def test_a_dry_run_shows_the_plan_and_writes_nothing(project, endpoint, write):
    project.run("--dry-run", "--station-path", project.folder / "station", "--station-create")
    assert sorted(path.name for path in project.folder.iterdir()) == ["quiz.jsonl", "run.yaml"]

    project.run()
    project.quiz(12)
    write(infer={"partitioner": {"type": "NumWorker", "numWorker": 2, "minTaskSize": 1}})
    before = snapshot(project.folder)
    text = project.run("-r", "--dry-run", output="table").stdout
    assert "  | Double 0\n" in text
    assert "served quiz 12 8 4 2,060 the prompt is new or changed" in " ".join(text.split())
    assert "Infer served 0 1,030 quiz[2:4]" in " ".join(text.split())
    plan = project.run("-r", "--dry-run").summary["plan"]
    assert [task["stage"] for task in plan["tasks"]] == ["Infer", "Infer", "Eval", "Summarize"]
    assert (snapshot(project.folder), endpoint.asked.total()) == (before, 8)


def test_a_station_supplies_another_work_directory_in_every_mode(project, endpoint, write, tmp_path):
    assert "--station-path" in project.run("--read-from-station", expect=2).stderr
    assert (
        "--station-create"
        in project.run("-sp", "station", "--read-from-station", cwd=tmp_path, expect=2).stderr
    )
    project.run("-m", "infer", "-sp", "station", "--station-create", cwd=tmp_path)
    write(station={"path": "../station"})
    for mode in ("all", "eval", "viz"):
        assert project.run("-w", tmp_path / mode, "-m", mode, "--read-from-station").values == {ACCURACY: 75}
    assert endpoint.asked.total() == 8

    endpoint.script = lambda body: "0"
    project.run("--station-overwrite")
    assert project.run("-m", "eval", "--read-from-station").values == {ACCURACY: 12.5}


def test_fewer_rows_than_workers_are_no_trouble(project, write):
    project.quiz(3)
    write(infer={"partitioner": {"type": "NumWorker", "numWorker": 8, "minTaskSize": 1}})
    result = project.run()
    assert (result.summary["scores"][0]["rows"], len(result.tasks("Infer"))) == (3, 3)


def test_a_model_that_does_not_exist_stops_no_other(project, endpoint):
    project.quiz(8)
    absent = {"name": "absent", "huggingFace": {"path": "./nowhere"}}
    project.write(models=[absent, served(endpoint.url)], datasets=[doubling()])
    result = project.run(expect=1)
    assert result.values == {("absent", "quiz", "accuracy"): None, ACCURACY: 75}
    assert result.summary["scores"][0]["outcomes"]["error"] == 8
    assert "nowhere is not a folder" in result.stderr


def test_a_latest_experiment_that_was_renamed_badly_is_refused(project, write):
    directory = project.run().directory
    directory.rename(directory.with_name("first try"))
    assert "'first try' cannot be a name" in project.run("-r", expect=2).stderr
