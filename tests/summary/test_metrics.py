"""Metrics that are no mean of shares, through scores, tables, groups, gates and `compare`."""

import csv
import json
import math
import shutil
import statistics
import subprocess

import pytest
import yaml

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.metrics import Metric
from evalfleet_task.grading.estimates import Sample
from support.endpoint import question_of
from support.local import BIN
from support.manifests import doubling, served
from support.shared import REPOSITORY
from support.stages import Stages

# A wrong reply is one too high, so `off` is 1 for it.
SCORER = """
import math
import statistics

from evalfleet_task.scorers import Grade, Metric, TextScorer


class Distance(TextScorer):
    metrics = (
        Metric("off", unit="Plain", higher_is_better=False),
        Metric("relative", unit="Plain", higher_is_better=False, from_sums=lambda off, size: off / size),
        Metric("median", unit="Plain", from_rows=statistics.median),
        Metric("errs", higher_is_better=False),
        "accuracy",
        Metric("huge", unit="Plain", from_sums=lambda total: math.exp(10 * total)),
        Metric("points", from_sums=lambda right, rows: 100 * right / rows),
    )

    def grade(self, output, reference):
        if not output.isdigit():
            return self.unparsed()
        said, gold = int(output), int(reference.gold)
        off = float(self.settings.options.get("off", abs(said - gold)))
        scores = {"off": off, "relative": (off, gold + 1), "median": said, "errs": off > 0}
        return Grade(output, scores | {"accuracy": off == 0, "huge": (said,), "points": (off == 0, 1)})
"""
SOUND = ["off", "relative", "median", "errs", "accuracy"]


def distance(metrics=SOUND, options=None, **fields):
    scorer = {"type": "Custom", "name": "distance.py:Distance", "options": options or {}}
    return {"scorer": scorer, "metrics": metrics} | fields


@pytest.fixture(autouse=True)
def scorer_file(tmp_path):
    (tmp_path / "distance.py").write_text(SCORER)


def scores_of(summary, subset=None, dataset="quiz"):
    return {one.metric: one for one in summary.scores if (one.dataset, one.subset) == (dataset, subset)}


def values(summary, subset=None):
    return {metric: score.value for metric, score in scores_of(summary, subset).items()}


def test_each_metric_has_its_own_arithmetic_unit_and_direction(nights):
    summary = nights.run("a", [0, 1, 10], dataset=distance())

    assert summary.complete
    assert values(summary) == {"off": 0.15, "relative": 3 / 400, "median": 19.5, "errs": 15, "accuracy": 85}
    assert values(summary, "small") == {
        "off": 0.5,
        "relative": 2 / 16,
        "median": 3.5,
        "errs": 50,
        "accuracy": 50,
    }
    scores = scores_of(summary)
    assert scores["off"].stderr == pytest.approx(statistics.stdev([1] * 3 + [0] * 17) / math.sqrt(20))
    assert [sum(score.outcomes.values()) for score in scores.values()] == [20] * 5
    stored = json.loads(nights.summary_file("a", "json").read_text())["scores"]
    assert [(one["unit"], one["higherIsBetter"]) for one in stored[:5]] == [
        *[("Plain", False), ("Plain", False), ("Plain", True), ("Percent", False), ("Percent", True)]
    ]
    table = list(csv.DictReader(nights.summary_file("a", "csv").read_text().splitlines()))
    assert [(row["served"], row["unit"], row["better"]) for row in table[:5:2]] == [
        *[("0.1500", "Plain", "lower"), ("19.5000", "Plain", "higher"), ("85.00", "Percent", "higher")]
    ]
    assert "0.00750 ± " in nights.summary_file("a", "txt").read_text()
    row = Stages(nights.root, "a").rows()[1]
    assert (row["outcome"], row["statistics"]) == ("scored", {"relative": [1, 3], "median": 3})


def test_repeats_are_one_draw_and_do_not_change_a_corpus_metric(nights):
    once = nights.run("a", [0, 1, 10], dataset=distance())
    thrice = nights.run("b", [0, 1, 10], dataset=distance(repeats=3, generation={"temperature": 1}))
    for metric in ("relative", "median"):
        one, three = (scores_of(summary)[metric] for summary in (once, thrice))
        assert (three.value, three.stderr) == pytest.approx((one.value, one.stderr))


@pytest.mark.parametrize("rows", [50, pytest.param(30_000, marks=pytest.mark.slow)])
def test_resampling_gives_the_standard_error_that_the_formula_gives_for_a_mean(rows):
    # Sorted, so that blocks of neighbouring rows would not be alike.
    numbers = [math.sqrt(number) for number in range(rows)]
    expected = statistics.stdev(numbers) / math.sqrt(rows)
    by_sums = Metric("mean", unit="Plain", from_sums=lambda total, count: total / count)
    by_rows = Metric("mean", unit="Plain", from_rows=statistics.fmean)

    assert Sample(by_sums, [[(one, 1)] for one in numbers], []).standard_error == pytest.approx(
        expected, rel=0.08
    )
    assert Sample(by_rows, [[one] for one in numbers], []).standard_error == pytest.approx(expected, rel=0.2)


def test_a_row_without_an_answer_is_zero_only_where_zero_is_the_worst(nights):
    summary = nights.run("a", refused=[0], dataset=distance(maxRejected=1))

    assert values(summary) == {"off": None, "relative": None, "median": None, "errs": None, "accuracy": 95}
    assert values(summary, "large")["off"] == 0
    assert [score.value_bounds for score in scores_of(summary).values()] == [None, None, None, [0, 5], None]
    assert not summary.complete
    assert "1 of 20 answers have no off (row 0: it is rejected)" in summary.problems[0]

    nights.endpoint.script = lambda body: "no idea" if question_of(body).endswith(" 7") else "1"
    unread = Stages(nights.root, "b").run(**nights.spec(dataset=distance()))
    assert (values(unread)["errs"], values(unread)["accuracy"]) == (None, 0)
    assert "row 7: it is unparsed" in unread.problems[0]


def test_a_score_that_was_never_graded_keeps_its_unit(nights):
    stages = Stages(nights.root, "a")
    stages.plan(**nights.spec(dataset=distance()))
    off = stages.summarize().scores[0]
    assert (off.value, off.value_bounds, off.unit, off.higher_is_better) == (None, None, "Plain", False)


@pytest.mark.parametrize(
    ("metric", "words"), [("huge", "too large for a number"), ("points", "a Percent is computed from 0 to 1")]
)
def test_a_value_that_is_no_score_withholds_only_its_metric(nights, metric, words):
    summary = nights.run("a", dataset=distance(["accuracy", metric]))
    assert (values(summary), summary.complete) == ({"accuracy": 100, metric: None}, False)
    assert words in summary.problems[0]


def test_a_very_large_score_reaches_the_report(nights):
    summary = nights.run("a", dataset=distance(["huge"]))
    assert values(summary, "small") == {"huge": math.exp(120)}
    assert "1.3042e+52" in nights.summary_file("a", "md").read_text()


@pytest.mark.parametrize("metric", ["off", "relative"])
@pytest.mark.parametrize("value", ["nan", "inf"])
def test_a_row_must_give_finite_numbers(nights, metric, value):
    with pytest.raises(PermanentError, match=rf"Distance gave {metric} .*{value}.* on row 0; .*finite"):
        nights.run("a", dataset=distance([metric], {"off": value}))


def test_pass_at_k_needs_answers_that_are_right_or_wrong(nights):
    with pytest.raises(InvalidInputError, match="passAtK: this scorer's answers are not simply"):
        nights.plan("a", dataset=distance(passAtK=[1]))


@pytest.mark.slow
def test_an_answer_that_is_partly_right_does_not_pass(nights, compare):
    (nights.root / "distance.py").write_text(
        SCORER.replace('"accuracy": off == 0', '"accuracy": 1 - off / 2')
    )
    summary = nights.run("a", [0, 1], dataset=distance(["accuracy"], passAtK=[1]))
    (found,) = compare(nights.work_dir, nights.work_dir, "-o", "json")["comparisons"]
    assert [one["a"] for one in found["metrics"]] == list(values(summary).values()) == [95, 90]


def test_a_group_keeps_its_members_scale_and_refuses_a_mixture(nights):
    summary = nights.run(
        "a", [0, 1], dataset=distance(), summaryGroups=[{"name": "all", "members": ["quiz/*"]}]
    )
    group = summary.scores[-1]
    assert (group.value, group.unit, group.higher_is_better) == (0.5 / 3, "Plain", False)

    for metric, scale in (("median", "Plain, higher"), ("errs", "Percent, lower")):
        datasets = [doubling(), doubling("other", path="quiz.jsonl", **distance([metric]))]
        with pytest.raises(InvalidInputError, match=rf"{metric} of other \({scale} is better\) cannot be"):
            nights.plan("b", datasets=datasets, summaryGroups=[{"name": "all", "members": ["quiz", "other"]}])


def test_gates_go_by_the_unit_and_the_direction(nights):
    def reasons(experiment, wrong, *gates):
        gates = [{"dataset": "quiz"} | gate for gate in gates]
        summary = nights.run(experiment, wrong, dataset=distance(), gates=gates)
        return [(gate.passed, gate.reason) for gate in summary.gates]

    assert reasons("a", [0, 1], {"min": -1, "max": 0.1}, {"metric": "median", "max": 1000}) == [
        (True, "0.1000 reaches min -1; 0.1000 is within max 0.1"),
        (True, "19.0000 is within max 1000"),
    ]
    drop = {"baseline": {"experiment": "a"}}
    assert reasons("b", range(4), drop | {"maxDrop": 0.05}, drop | {"maxDrop": 0.1}, {"max": 0.19999}) == [
        (False, "0.2000 is 0.1000 above 0.1000 in a, more than maxDrop 0.05"),
        (True, "0.2000 is 0.1000 above 0.1000 in a, within maxDrop 0.1"),
        (False, "0.2 is above max 0.19999"),
    ]
    assert reasons("c", [], drop | {"maxDrop": 0}) == [(True, "0.0000 is not above 0.1000 in a")]


@pytest.mark.parametrize(
    ("bound", "words"),
    [
        ({"min": 101}, "outside"),
        ({"min": -1}, "outside"),
        ({"maxDrop": 101}, "outside"),
        ({"max": 0.05}, "Write 5 "),
    ],
)
def test_a_bound_on_a_percent_stays_in_points_of_100(nights, bound, words):
    with pytest.raises(InvalidInputError, match=rf"gates\[0\].{next(iter(bound))}: .*{words}"):
        nights.plan("a", gates=[{"dataset": "quiz"} | bound])


@pytest.mark.slow
def test_compare_knows_the_direction_and_pairs_the_resamples_without_the_metrics_code(nights, compare):
    before = nights.run("a", range(0, 20, 2), dataset=distance())
    after = nights.run("b", range(0, 18, 2), dataset=distance())
    nights.run("part", dataset=distance(limit=2))
    a, b, part = (nights.work_dir / name for name in ("a", "b", "part"))

    found = {one["metric"]: one for one in compare(a, b, "-o", "json")["comparisons"][0]["metrics"]}
    assert {metric: (one["a"], one["b"]) for metric, one in found.items()} == {
        metric: (values(before)[metric], values(after)[metric]) for metric in SOUND
    }
    assert [found[metric]["test"] for metric in SOUND] == [
        "t",
        "bootstrap",
        "bootstrap",
        "McNemar",
        "McNemar",
    ]
    assert [len(found[metric]["gained"]) for metric in ("off", "errs", "accuracy")] == [1, 1, 1]
    # One row of 20 differs. Unpaired, the error would be about five times as large.
    assert found["relative"]["stderr"] == pytest.approx(1 / 400, rel=0.15)
    assert "off (lower is better) 20 0.5000 0.4500 -0.0500 ± 0.0500" in " ".join(compare(a, b).split())

    # In a process of its own, which has not loaded the scorer's file as the tasks did.
    def said(other):
        return subprocess.run([BIN / "evalfleet", "compare", a, other], capture_output=True, text=True).stdout

    assert said(b) == compare(a, b)
    assert "relative was not compared, as its code cannot be loaded here" in said(part)


@pytest.mark.slow
def test_groups_are_compared_by_their_members(nights, compare):
    groups = [
        {"name": "macro", "members": ["quiz/*"]},
        {"name": "outer", "members": ["macro"]},
        {"name": "by-rows", "members": ["quiz/small", "quiz/large"], "mean": "Weighted"},
    ]
    before = nights.run("a", summaryGroups=[*groups, {"name": "own", "members": ["quiz/small"]}])
    after = nights.run("b", [0, 10, 11], summaryGroups=[*groups, {"name": "own", "members": ["quiz/large"]}])
    a, b = nights.work_dir / "a", nights.work_dir / "b"

    document = compare(a, b, "-o", "json")
    found = {one["a"]["dataset"]: one["metrics"][0] for one in document["groups"]}
    assert list(found) == ["macro", "outer", "by-rows"]
    for name, change in found.items():
        first, second = (scores_of(summary, dataset=name)["accuracy"] for summary in (before, after))
        # A has no spread, so that of the differences is B's.
        assert [change[field] for field in ("a", "b", "stderr")] == pytest.approx(
            [first.value, second.value, second.stderr]
        )
    # SciPy's Welch test of [-100, 0, 0, 0] against [100, 100] + [0] * 8. The third subset has not changed.
    assert found["macro"]["p"] == pytest.approx(0.175271098)
    assert "the groups 'own', which A and B do not both have" in document["notes"][0]
    (alone,) = compare(a, b, "--dataset", "outer", "-o", "json")["groups"]
    assert (alone["paired"], alone["metrics"]) == (20, [found["outer"]])


def test_a_new_metric_takes_one_file(tmp_path, endpoint):
    example = shutil.copytree(
        REPOSITORY / "examples/metric", tmp_path / "example", ignore=shutil.ignore_patterns("outputs")
    )
    spec = yaml.safe_load((example / "run.yaml").read_text())["spec"]
    # It corrects one word, drops one sentence and repeats the rest.
    endpoint.script = lambda body: (
        question_of(body).split("\n")[-1].replace("Teh", "The").replace("Its raining again.", "")
    )

    summary = Stages(example).run(**spec | {"models": [served(endpoint.url)]})

    assert {score.metric: score.value for score in summary.scores} == {"wer": (2 + 3 + 1) / 22, "exact": 25}
    assert (summary.complete, summary.gates_passed) == (True, True)
