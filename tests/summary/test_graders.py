"""The code that grades is part of what a score is."""

import importlib
import json
import shutil
import sys

import pytest

from evalfleet.commands.cli import main
from evalfleet_api.errors import InvalidInputError
from evalfleet_task.grading import provenance
from evalfleet_task.scorers import Grade
from evalfleet_task.scorers.numbers import NumberScorer
from support.judging import judged, model_or_judge
from support.stages import Stages

SCORER = """
from evalfleet_task.scorers import Grade, TextScorer
import house_rules


class Near(TextScorer):
    def grade(self, output, reference):
        return Grade(output, {"accuracy": abs(int(output) - int(reference.gold)) <= house_rules.SLACK})
"""
CUSTOM = {"scorer": {"type": "Custom", "name": "near"}}
GROUPS = [{"name": "macro", "members": ["quiz/*"]}, {"name": "top", "members": ["macro"]}]
DROP = {"dataset": "quiz", "maxDrop": 5}


@pytest.fixture
def set_slack(tmp_path, monkeypatch):
    """Edits a module that the custom scorer imports."""
    info = tmp_path / "site/house_near-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: house-near\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[evalfleet.scorers]\nnear = house_near:Near\n")
    (info.parent / "house_near.py").write_text(SCORER)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("house_near", "house_rules"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def set_slack(slack):
        (info.parent / "house_rules.py").write_text(f"SLACK = {slack}\n")
        forget()

    yield set_slack
    forget()


@pytest.fixture
def change_number_scorer(monkeypatch):
    """As a release would, after which every reply is right."""

    def change():
        monkeypatch.setattr(NumberScorer, "grade", lambda self, text, _: Grade(text, {"accuracy": 1}))
        monkeypatch.setattr(provenance, "own_code", lambda: "another release")

    return change


def summarized(nights, name, **spec):
    stages = Stages(nights.root, name)
    stages.plan(**spec, mode="Summarize")
    return stages.summarize()


def test_an_edited_scorer_gives_another_version_and_no_summary_keeps_its_old_score(nights, set_slack):
    set_slack(0)
    before = nights.run("a", range(10), dataset=CUSTOM).scores[0]
    set_slack(1)

    after = summarized(nights, "a", **nights.spec(dataset=CUSTOM)).scores[0]

    assert (before.value, after.value, len(nights.endpoint.requests)) == (50, 100, 20)
    assert before.version != after.version


@pytest.mark.parametrize("baseline", ["LastPassed", "a"])
def test_a_baseline_is_graded_again_by_the_edited_scorer_and_left_as_it_is(nights, set_slack, baseline):
    set_slack(1)
    nights.run("a", range(10), dataset=CUSTOM, summaryGroups=GROUPS)
    stored = {file: file.read_bytes() for file in (nights.work_dir / "a").rglob("*") if file.is_file()}
    set_slack(0)
    gates = [
        DROP | {"dataset": name, "baseline": {"experiment": baseline}}
        for name in ("quiz", "quiz/large", "top")
    ]

    summary = nights.run("b", range(10), dataset=CUSTOM, summaryGroups=GROUPS, gates=gates)

    assert [(gate.passed, gate.baseline_value) for gate in summary.gates] == [
        (True, 50),
        (True, 100),
        (True, pytest.approx(100 / 3)),
    ]
    assert len(nights.endpoint.requests) == 40
    assert {file: file.read_bytes() for file in stored} == stored


def test_a_kinder_grader_hides_no_drop(nights, set_slack):
    set_slack(0)
    nights.run("a", range(10), dataset=CUSTOM)
    set_slack(1)
    nights.endpoint.script = lambda body: "0"

    (gate,) = (
        Stages(nights.root, "b").run(**nights.spec(dataset=CUSTOM, gates=[DROP | {"maxDrop": 60}])).gates
    )

    assert (gate.passed, gate.reason) == (
        False,
        "5.00 is 95.00 below 100.00 in a (graded again), more than maxDrop 60",
    )


def test_opening_an_experiment_runs_none_of_its_files(nights, change_number_scorer, capsys):
    ran, own = nights.root / "ran", {"scorer": {"type": "Custom", "name": "own.py:Near"}}
    source = SCORER.replace("import house_rules", "{}").replace("house_rules.SLACK", "0")
    first, second = source.replace("{}", f"open({str(ran)!r}, 'w').close()"), source.replace("{}", "")
    (nights.root / "own.py").write_text(first)
    nights.run("a", range(10), dataset=own)
    change_number_scorer()
    # The same file is this launch's too, so the baseline is graded again with it.
    assert "(graded again)" in nights.run("b", range(10), dataset=own, gates=[DROP]).gates[0].reason
    ran.unlink()

    (nights.root / "own.py").write_text(second)
    (gate,) = nights.run("c", range(10), dataset=own, gates=[DROP]).gates
    assert (gate.passed, "whenChanged to Restart" in gate.reason) == (False, True)
    assert main(["compare", str(nights.work_dir / "a"), str(nights.work_dir / "b")]) == 0
    assert "graded by different code" in "".join(capsys.readouterr())
    assert not ran.exists()


def test_an_upgraded_library_gives_another_version(nights, monkeypatch):
    maths = {"scorer": {"type": "Math"}, "limit": 1}
    before = nights.run("a", dataset=maths).scores[0]
    real = provenance.version
    monkeypatch.setattr(provenance, "version", lambda name: "99" if name == "math-verify" else real(name))

    summary = nights.run("b", dataset=maths, gates=[DROP])

    assert summary.scores[0].version != before.version
    assert summary.gates[0].reason == "100.00 is not below 100.00 in a (graded again)"


def test_a_mended_built_in_scorer_reaches_summaries_baselines_and_comparisons(
    nights, change_number_scorer, capsys
):
    nights.run("a", range(10))
    change_number_scorer()

    assert nights.run("b", range(10), gates=[DROP]).gates[0].baseline_value == 100
    assert main(["compare", str(nights.work_dir / "a"), str(nights.work_dir / "b"), "-o", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["comparisons"][0]["metrics"][0]["difference"] == 0
    assert main(["compare", *[str(nights.work_dir / "a")] * 2, "-o", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["comparisons"][0]["metrics"][0]["a"] == 100
    assert summarized(nights, "a", **nights.spec()).scores[0].value == 100


def test_a_judged_result_is_graded_again_by_its_stored_verdicts(nights, change_number_scorer):
    nights.endpoint.script = model_or_judge
    Stages(nights.root, "a").run(**judged(nights.endpoint.url))
    change_number_scorer()

    assert summarized(nights, "a", **judged(nights.endpoint.url)).scores[0].value == 75
    assert len(nights.endpoint.requests) == 40


def test_a_baseline_of_another_grader_without_its_answers_is_not_compared(nights, change_number_scorer):
    nights.run("a")
    shutil.rmtree(nights.work_dir / "a/predictions")
    assert nights.run("b", gates=[DROP | {"baseline": {"experiment": "a"}}]).gates_passed
    shutil.rmtree(nights.work_dir / "b")
    change_number_scorer()

    with pytest.raises(
        InvalidInputError, match="graded by other code or changed since, and cannot be graded"
    ):
        nights.run("c", gates=[DROP | {"baseline": {"experiment": "a"}}])
    (gate,) = nights.run("c", gates=[DROP]).gates
    assert (gate.passed, "whenChanged to Restart" in gate.reason) == (False, True)
