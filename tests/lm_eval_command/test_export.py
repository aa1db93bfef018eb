"""`evalfleet export --format lm-eval`, for experiments that have no task of the harness."""

import json
import shutil
from pathlib import Path

import pytest

from evalfleet.commands.cli import main
from support.manifests import doubling, served
from support.shared import REPOSITORY, read_jsonl, write_jsonl
from support.stages import Stages

RELEASED = REPOSITORY / "tests/compatibility/0.1.0/project/work"


@pytest.fixture
def export(tmp_path, capsys):
    def export(directory, expect=0, output="out"):
        """Each model's results, and its samples by task."""
        assert main(["export", str(directory), "--format", "lm-eval", "-o", str(tmp_path / output)]) == expect
        shown = capsys.readouterr()
        export.said, found = shown.err, {}
        for file in map(Path, shown.out.splitlines()):
            samples = {one.stem[8:-27]: read_jsonl(one) for one in file.parent.glob("samples_*")}
            found[file.parent.name] = json.loads(file.read_text()), samples
        return found

    return export


@pytest.fixture
def experiment(tmp_path, endpoint):
    rows = [{"number": n, "twice": 2 * n, "part": "a/b" if n < 25 else "c"} for n in range(100)]
    write_jsonl(tmp_path / "quiz.jsonl", rows)
    summary = Stages(tmp_path).run(
        models=[served(endpoint.url, name, model="same") for name in ("one", "two")],
        datasets=[doubling(subsetFrom="part"), doubling("quiz_c", path="quiz.jsonl", limit=7)],
        summaryGroups=[{"name": "mean", "members": ["quiz/*", "quiz_c"]}],
    )
    return tmp_path / summary.directory


def test_subsets_become_tasks_of_a_group_and_points_become_shares(experiment, export):
    found = export(experiment)
    assert list(found) == ["one", "two"]
    results, samples = found["one"]
    values = {name: result["accuracy,none"] for name, result in results["results"].items()}
    mean = pytest.approx((18 / 25 + 57 / 75 + 5 / 7) / 3)
    assert values == {"quiz_a/b": 18 / 25, "quiz_c": 57 / 75, "quiz": 0.75, "quiz_c_": 5 / 7, "mean": mean}
    assert results["results"]["quiz"]["accuracy_stderr,none"] == pytest.approx((0.75 * 0.25 / 99) ** 0.5)
    parts = ["quiz_a/b", "quiz_c"]
    assert results["group_subtasks"] == {"quiz": parts, "mean": [*parts, "quiz_c_"]}
    assert list(results["groups"]) == ["quiz", "mean"]
    assert results["n-samples"]["quiz_c_"] == {"original": 100, "effective": 7}
    assert sorted(map(len, samples.values())) == [7, 25, 75]
    line = samples["quiz_c"][0]
    assert (line["doc"]["number"], line["target"], line["accuracy"]) == (25, "50", 1)
    assert (line["resps"], line["filtered_resps"]) == ([["The answer is 50."]], ["50"])
    assert export(experiment) == found
    assert not export(experiment, expect=2, output="one.json")


def test_rows_that_are_not_the_summarys_are_left_out(experiment, export):
    rows = experiment / "results/one/quiz.jsonl"
    rows.write_text(rows.read_text().replace("The answer", "An answer"))
    (experiment / "results/two/quiz_c.json").unlink()
    found = export(experiment, expect=1)
    assert (list(found["one"][1]), len(found["two"][1])) == (["quiz_c_"], 2)
    assert "one/quiz.jsonl or its totals fail their checksum" in export.said
    assert f"two/quiz_c in {experiment} are no longer those behind these scores" in export.said


def test_scores_that_a_later_launch_was_to_replace_are_marked(tmp_path, endpoint, experiment, export):
    models = [served(endpoint.url, "three")]
    Stages(tmp_path).run(models=models, datasets=[doubling()], experiment=experiment.name, mode="Infer")
    results, _ = export(experiment, expect=1)["one"]
    assert not results["evalfleet"]["complete"]
    assert "these scores are those of an earlier one" in export.said


def test_a_changed_summary_is_refused(experiment, export):
    (summary,) = experiment.glob("summary/*.json")
    summary.write_text(summary.read_text().replace("75.0", "95.0"))
    assert not export(experiment, expect=1)
    assert "fails its checksum" in export.said
    summary.unlink()
    assert not export(experiment, expect=2)
    assert "it has no summary" in export.said


@pytest.mark.parametrize(("name", "code"), [("whole", 0), ("local", 0), ("partial", 1)])
def test_an_experiment_of_the_first_release_keeps_every_score(tmp_path, export, name, code):
    # Only what `evalfleet fetch` copies by default.
    rest = shutil.ignore_patterns("predictions", "plan.json", "lists-*")
    directory = shutil.copytree(RELEASED / name, tmp_path / name, ignore=rest)
    scores = json.loads(next(directory.glob("summary/*.json")).read_text())["scores"]
    found = export(directory, expect=code)
    models = dict(zip(dict.fromkeys(score["model"] for score in scores), found.values(), strict=True))
    for score in scores:
        results, samples = models[score["model"]]
        value = results["results"][score["dataset"]][f"{score['metric']},none"]
        assert value == (None if score["value"] is None else pytest.approx(score["value"] / 100))
        if "mean" not in score:
            assert len(samples[score["dataset"]]) == score["rows"] * score["repeats"]
    assert any(score["value"] is None for score in scores) == bool(code)
