"""A program that declares no metrics: its rows name them."""

import json
import subprocess

import pytest

from evalfleet_api.errors import InvalidInputError
from support.endpoint import question_of, refusal
from support.local import BIN
from support.manifests import doubling, served
from support.shared import read_jsonl, write_jsonl
from support.stages import Stages

# The rows 0 to 3 are the subset `small`. A reply that is one too high gets half marks.
PROGRAM = """
from evalfleet import Ask, Grade, Metric, metrics


def closeness(row):
    reply = yield Ask(f"Double {row['number']}")
    off = abs(int(reply.text) - row["twice"])
    return Grade(reply.text, {"close": max(0, 1 - off / 2), "even": off % 2 == 0})


def forgetful(row):
    reply = yield Ask(f"Double {row['number']}")
    return Grade(reply.text, {"close": 1} | ({"even": 1} if row["number"] > 1 else {}))


def shuffled(row):
    return Grade("", {"close": 1, "even": 0} if row["number"] else {"even": 0, "close": 1})


@metrics(Metric("size", unit="Plain", higher_is_better=False, from_sums=lambda total, rows: total / rows))
def twice_asked(row):
    first = yield Ask(f"Double {row['number']}")
    second = yield Ask(f"Double {first.text}")
    return Grade(second.text, {"size": (int(second.text), 1), "right": int(second.text) == 2 * row["twice"]})
"""


@pytest.fixture(autouse=True)
def program_file(tmp_path):
    (tmp_path / "evals.py").write_text(PROGRAM)


def program(function="closeness", **fields):
    return {
        "name": "quiz",
        "path": "quiz.jsonl",
        "subsetFrom": "size",
        "program": f"evals.py:{function}",
    } | fields


def whole(summary):
    return [(one.model, one.dataset, one.metric, one.value) for one in summary.scores if one.subset is None]


def test_the_metrics_come_in_the_rows_order_and_mixed_outcomes_add_up(nights):
    def script(body):
        number = int(question_of(body).split()[-1])
        return str(2 * number + {0: 1, 1: 2}.get(number, 0))

    nights.endpoint.script = script
    summary = Stages(nights.root).run(**nights.spec(datasets=[program()]))

    assert whole(summary) == [("served", "quiz", "close", 92.5), ("served", "quiz", "even", 95)]
    counts = [{name: number for name, number in one.outcomes.items() if number} for one in summary.scores[:2]]
    assert counts == [{"correct": 18, "wrong": 1, "scored": 1}, {"correct": 19, "wrong": 1}]


def test_a_row_that_lacks_a_metric_is_an_error_under_it(nights):
    summary = nights.run("a", datasets=[program("forgetful")])

    assert whole(summary) == [("served", "quiz", "close", 100), ("served", "quiz", "even", None)]
    assert (summary.scores[1].outcomes["error"], summary.scores[1].value_bounds) == (2, [90, 100])
    assert "2 of 20 answers have no even (row 0: it was graded without one)" in summary.problems[0]
    assert [one.value for one in summary.scores if one.metric == "even"] == [None, None, 100, 100]


def test_a_rejected_row_counts_as_zero_in_metrics_that_later_rows_name(nights):
    summary = nights.run("a", refused=[0], datasets=[program(maxRejected=1)])
    assert ([value for *_, value in whole(summary)], summary.complete) == ([95, 95], True)


def test_gates_and_groups_are_checked_in_the_summary(nights):
    gates = [{"dataset": "quiz", "min": 90}, {"dataset": "quiz", "metric": "odd", "min": 90}]
    gates += [
        {"dataset": "quiz", "min": 0.9},
        {"dataset": "all", "min": 90},
        {"dataset": "all", "metric": "even", "min": 90},
    ]
    groups = [{"name": "all", "members": ["quiz/*"]}, {"name": "typo", "members": ["quiz"], "metric": "odd"}]

    summary = nights.run("a", [0], datasets=[program()], gates=gates, summaryGroups=groups)

    assert [(gate.metric, gate.passed) for gate in summary.gates] == [
        *[("close", True), ("odd", False), ("close", False), ("close", True), ("even", False)]
    ]
    assert summary.gates[1].reason == "quiz has no metric 'odd'; use 'close', 'even'"
    assert "Write 90 for 90%" in summary.gates[2].reason
    assert whole(summary)[2:] == [("served", "all", "close", 287.5 / 3), ("served", "typo", "odd", None)]
    assert summary.problems == ["served/typo: quiz has no metric 'odd'; use 'close', 'even'"]
    with pytest.raises(InvalidInputError, match="quiz has no metric 'odd'"):
        nights.plan("b", datasets=[program(metrics=["close"])], gates=gates[1:2])


def test_a_model_without_a_graded_row_is_listed_and_passes_no_gate(nights):
    nights.endpoint.script = lambda body: (
        refusal(400, "The maximum context length is exceeded") if body["model"] == "bad" else "0"
    )
    models = [served(nights.endpoint.url, name, retries=0) for name in ("bad", "good")]
    groups, gates = [{"name": "all", "members": ["quiz"]}], [{"dataset": "quiz", "min": 5}]
    stages = Stages(nights.root)
    stages.plan(models=models, datasets=[program()], summaryGroups=groups, gates=gates)
    assert {(metric, value) for *_, metric, value in whole(stages.summarize())} == {("score", None)}

    stages.infer("good", "quiz")
    stages.grade()
    summary = stages.summarize()

    assert whole(summary) == [
        *[("bad", "quiz", "score", None), ("good", "quiz", "close", 5), ("good", "quiz", "even", 100)],
        *[("bad", "all", "close", None), ("good", "all", "close", 5)],
    ]
    assert [(gate.passed, gate.reason) for gate in summary.gates] == [
        (False, "no row of quiz was graded with the metric 'close'"),
        (True, "5.00 reaches min 5"),
    ]


def test_a_discovered_metric_is_not_averaged_with_one_of_another_direction(nights):
    (nights.root / "errors.py").write_text(
        "from evalfleet_task.scorers import Grade, Metric, TextScorer\n"
        "class Errors(TextScorer):\n"
        "    metrics = [Metric('errors', higher_is_better=False)]\n"
        "    def grade(self, output, reference): return Grade(output, {'errors': 0})\n"
    )
    other = doubling("other", path="quiz.jsonl", scorer={"type": "Custom", "name": "errors.py:Errors"})
    groups = [{"name": "all", "members": ["quiz", "other"]}]
    summary = nights.run("a", datasets=[program(), other], summaryGroups=groups)
    assert (summary.scores[-1].value, summary.complete) == (None, False)
    assert "cannot be averaged" in summary.problems[0]


@pytest.mark.slow
def test_a_baseline_and_compare_find_the_metrics(nights, compare):
    spec = {"datasets": [program()], "summaryGroups": [{"name": "all", "members": ["quiz"]}]}
    nights.run("a", **spec)
    gates = [{"dataset": name, "maxDrop": 2, "baseline": {"experiment": "a"}} for name in ("quiz", "all")]
    summary = nights.run("b", [0, 1], gates=gates, **spec)
    assert [(gate.passed, gate.baseline_value) for gate in summary.gates] == [(False, 100)] * 2

    document = compare(nights.work_dir / "a", nights.work_dir / "b", "-o", "json")
    changes = [change for one in (*document["comparisons"], *document["groups"]) for change in one["metrics"]]
    assert [(one["metric"], one["difference"]) for one in changes] == [
        ("close", -5),
        ("even", -10),
        ("close", -5),
    ]


@pytest.mark.parametrize(
    ("function", "words"), [("shuffled", "different metrics first"), ("twice_asked", "size does not say")]
)
def test_pass_at_k_is_withheld_unless_correct_has_one_meaning(nights, function, words):
    summary = nights.run("a", datasets=[program(function, passAtK=[1])])
    assert [value is None for *_, value in whole(summary)] == [False, False, True]
    assert words in summary.problems[0]


@pytest.mark.slow
def test_a_programs_rows_pair_by_their_first_ask_and_their_columns(nights):
    def compared(other):
        command = [BIN / "evalfleet", "compare", nights.work_dir / "a", nights.work_dir / other, "-o", "json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["comparisons"][0]

    before = nights.run("a", datasets=[program("twice_asked")])
    # The last prompt of row 1 differs, and with an edited file so does the version.
    (nights.root / "evals.py").write_text(PROGRAM + "# Edited.")
    after = nights.run("b", [1], datasets=[program("twice_asked")])
    rows = read_jsonl(nights.root / "quiz.jsonl")
    write_jsonl(nights.root / "quiz.jsonl", [rows[0] | {"twice": 7}, *rows[1:]])
    nights.run("c", datasets=[program("twice_asked")])

    found = compared("b")
    assert (found["paired"], before.scores[0].version != after.scores[0].version) == (20, True)
    assert [(one["metric"], one["a"], one["b"], one["test"]) for one in found["metrics"]] == [
        ("size", 38, 38.1, "bootstrap"),
        ("right", 100, 95, "McNemar"),
    ]
    assert compared("c")["unpaired"]["otherPrompt"] == 1
