"""Models with `answers`: outputs that were made elsewhere are graded, and no row is lost or made up."""

import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.work import Confinement
from evalfleet_task.tasks import PlanTask
from support.judging import asked_of, judged, model_or_judge
from support.manifests import doubling, doubling_rows, served
from support.stages import Stages

OLD = {"name": "old", "answers": {"path": "predictions.jsonl"}}
# Three of the four are right.
OUTPUTS = [{"id": number, "output": f"It is {twice}."} for number, twice in enumerate([0, 2, 4, 7])]


@pytest.fixture
def stages(tmp_path):
    (tmp_path / "quiz.jsonl").write_text(doubling_rows(4))
    return Stages(tmp_path)


def write(stages, rows, name="predictions.jsonl"):
    (stages.root / name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def grade(stages, rows, *datasets, **spec):
    write(stages, rows)
    return stages.run(**{"models": [OLD], "datasets": list(datasets) or [doubling()]} | spec)


def values(summary):
    return {(score.name, score.metric): score.value for score in summary.scores}


def accuracy(summary):
    assert summary.complete
    return summary.scores[0].value


def test_outputs_are_matched_by_id_and_nothing_is_left_to_ask(stages):
    summary = grade(stages, [OUTPUTS[3], OUTPUTS[1] | {"id": " 1"}, OUTPUTS[0], OUTPUTS[2] | {"id": 2.0}])

    assert (accuracy(summary), summary.warnings, summary.scores[0].chat_template) == (75, [], None)
    assert [(pair.requests, pair.pending_rows) for pair in stages.report.pairs] == [(4, 0)]
    assert [row["output"] for row in stages.rows("old")] == [row["output"] for row in OUTPUTS]


@pytest.mark.parametrize("name", ["p.csv", "p.json", "p.parquet", "p.xlsx"])
def test_every_format_of_datasets_is_read(stages, name):
    path, table = stages.root / name, [["ID", "Output"], *(list(row.values()) for row in OUTPUTS)]
    if name == "p.csv":
        path.write_text("Predictions of May\n" + "".join(f"{one};{other}\n" for one, other in table))
    elif name == "p.json":
        path.write_text(json.dumps(OUTPUTS))
    elif name == "p.parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(OUTPUTS), path)
    else:
        book = openpyxl.Workbook()
        for row in table:
            book.active.append(row)
        book.save(path)

    assert accuracy(grade(stages, [], models=[{"name": "old", "answers": {"path": name}}])) == 75


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (OUTPUTS[:3], r"predictions.jsonl: .* 1 of the 4 rows of quiz, .* id '3' \(quiz.jsonl, line 4\)"),
        ([*OUTPUTS, {"id": 4, "output": "8"}], "predictions.jsonl, line 5: .* no row of quiz has the id '4'"),
        ([{"id": "00", "output": "0"}], "line 1: .* id '00'; .* here '0', '1', '2' and so on"),
        ([*OUTPUTS, OUTPUTS[1]], r"line 5: .* '1' already has an output \(predictions.jsonl, line 2\)"),
        ([{"id": 0, "output": None}], "line 1: .* the output is missing"),
        ([{"id": 0, "output": ["0"]}], "line 1: .* the output is a list"),
        ([{"id": 0, "output": "\ud800"}], "line 1: .* not valid Unicode"),
        ([{"id": 0, "prediction": "0"}], "line 1: .* has no output, only 'id', 'prediction'"),
        ([{"output": "0"}], "line 1: .* has no id"),
        ([{"id": None, "output": "0"}], "line 1: .* the id is missing"),
        ([OUTPUTS[0] | {"subset": "a"}], "line 1: .* no row of quiz in the subset 'a'"),
        ([OUTPUTS[0] | {"repeat": -1}], "line 1: .* the repeat is '-1'"),
        ([*OUTPUTS, OUTPUTS[0] | {"repeat": 1}], "line 5: .* the repeat 1, but each row is asked 1 time"),
        ([], "the file has no rows"),
    ],
)
def test_a_fault_in_the_file_stops_the_run_before_any_model_is_asked(stages, endpoint, rows, words):
    with pytest.raises(InvalidInputError, match=f"model old.*{words}"):
        grade(stages, rows, models=[served(endpoint.url), OLD])
    assert not endpoint.requests


def test_an_empty_output_is_a_reply_in_json_and_is_refused_in_a_table(stages):
    summary = grade(stages, [OUTPUTS[0] | {"output": ""}, *OUTPUTS[1:]])
    assert (accuracy(summary), summary.scores[0].outcomes["unparsed"]) == (50, 1)

    (stages.root / "p.csv").write_text("id,output\n0,0\n1,\n2,4\n3,6\n")
    with pytest.raises(InvalidInputError, match=r"p.csv, line 3: .* the output is empty"):
        grade(stages, [], models=[{"name": "old", "answers": {"path": "p.csv"}}])


def test_rows_beyond_the_limit_may_be_there_or_not_but_must_exist(stages):
    assert accuracy(grade(stages, OUTPUTS[:2], doubling(limit=2))) == 100
    assert accuracy(grade(stages, [*OUTPUTS[:3], {"id": 3, "output": None}], doubling(limit=2))) == 100
    with pytest.raises(InvalidInputError, match="has the id '9'"):
        grade(stages, [*OUTPUTS, {"id": 9, "output": "18"}], doubling(limit=2))


def test_rows_with_the_same_prompt_keep_their_own_outputs(stages):
    write(stages, [{"id": name, "number": 1, "twice": 2} for name in "abc"], "quiz.jsonl")
    summary = grade(stages, [{"id": name, "output": text} for name, text in zip("abc", "232", strict=True)])

    assert summary.scores[0].outcomes["correct"] == 2
    assert [row["output"] for row in stages.rows("old")] == ["2", "3", "2"]


def test_an_id_as_it_is_spelt_comes_before_the_same_number(stages):
    rows = [
        {"id": name, "number": number, "twice": 2 * number} for number, name in enumerate(["1", "1.0", 2.0])
    ]
    write(stages, rows, "quiz.jsonl")

    assert (
        accuracy(grade(stages, [{"id": 1.0, "output": 2}, {"id": 1, "output": 0}, {"id": 2, "output": 4}]))
        == 100
    )


def test_a_dataset_whose_own_ids_repeat_is_refused(stages):
    write(stages, [{"id": "a", "number": number, "twice": 2 * number} for number in (1, 2)], "quiz.jsonl")
    with pytest.raises(InvalidInputError, match=r"'a' \(quiz.jsonl, line 1 and quiz.jsonl, line 2\)"):
        grade(stages, [{"id": "a", "output": "2"}])


def test_ids_that_repeat_in_subsets_need_the_subset(stages):
    dataset = doubling(subsetFrom="'small' if number < 2 else 'large'")
    rows = [row | {"id": row["id"] % 2, "subset": "large" if row["id"] > 1 else "small"} for row in OUTPUTS]

    found = values(grade(stages, rows, dataset))
    assert (found["quiz/small", "accuracy"], found["quiz/large", "accuracy"]) == (100, 50)
    part = grade(stages, rows, dataset | {"subsets": ["large"]})
    assert accuracy(part) == 50
    assert "2 rows of predictions.jsonl are not graded, as the run has no 'small'" in part.warnings[0]
    # Even where only one subset is scored, a bare id could mean the other's row.
    for chosen in ({}, {"subsets": ["large"]}):
        with pytest.raises(InvalidInputError, match="say which, in a column subset"):
            grade(stages, OUTPUTS[:2], dataset | chosen)


def test_several_datasets_share_a_file(stages):
    (stages.root / "more.jsonl").write_text(doubling_rows(1, first=5))
    rows = [*(row | {"dataset": "quiz"} for row in OUTPUTS), {"id": 0, "dataset": "more", "output": "10"}]

    found = values(grade(stages, rows, doubling(), doubling("more")))
    assert found == {("quiz", "accuracy"): 75, ("more", "accuracy"): 100}
    assert accuracy(grade(stages, rows, doubling("more"))) == 100
    with pytest.raises(InvalidInputError, match="is in 'quiz', 'more'; say which, in a column dataset"):
        grade(stages, OUTPUTS, doubling(), doubling("more"))
    with pytest.raises(InvalidInputError, match="no output for 1 of the 1 row of more"):
        grade(stages, rows[:4], doubling(), doubling("more"))


def test_repeats_give_pass_at_k_with_no_temperature(stages):
    dataset = doubling(repeats=2, passAtK=[2])
    rows = [*({"id": number, "repeat": 1, "output": "6"} for number in range(4)), *OUTPUTS]

    summary = grade(stages, rows, dataset)
    assert (values(summary), summary.warnings) == ({("quiz", "accuracy"): 50, ("quiz", "pass@2"): 100}, [])
    with pytest.raises(InvalidInputError, match=r"'0' \(quiz.jsonl, line 1\) has no output for the repeat 1"):
        grade(stages, rows[1:], dataset)


def test_each_launch_grades_the_file_as_plan_read_it(stages):
    mended = [*OUTPUTS[:3], {"id": 3, "output": "6"}]
    assert [accuracy(grade(stages, rows)) for rows in (OUTPUTS, mended, OUTPUTS)] == [75, 100, 75]
    assert [len(path.read_text().splitlines()) for path in stages.segments()] == [4, 1]

    write(stages, mended)
    stages.plan(models=[OLD], datasets=[doubling()])
    (stages.root / "predictions.jsonl").unlink()
    stages.grade()
    assert accuracy(stages.summarize()) == 100


def test_outputs_are_read_as_a_models_replies_are(stages):
    texts = ["<think>Is it 1?</think>0", "2\nQ: Double 9\n18", "4", "Let me see"]
    rows = [{"id": number, "output": text} for number, text in enumerate(texts)]
    summary = grade(
        stages, [*rows[:3], rows[3] | {"finishReason": "length"}], doubling(generation={"stop": ["\nQ:"]})
    )

    assert [row["outcome"] for row in stages.rows("old")] == ["correct"] * 3 + ["truncated"]
    assert stages.rows("old")[0]["reasoning"] == "Is it 1?"
    assert any("cut 1 output short" in note and "line 2" in note for note in summary.warnings)


def test_letters_for_shuffled_choices_come_with_a_warning(stages):
    fields = {"prompt": "{{ number }} {{ lettered }}", "choices": ["x", "y"], "answer": "x", "scorer": None}
    rows = [{"id": number, "output": "A"} for number in range(4)]

    assert grade(stages, rows, doubling(**fields)).warnings == []
    (warning,) = grade(stages, rows, doubling(**fields, shuffleChoices=True)).warnings
    assert "its choices are shuffled" in warning


def test_a_judge_grades_them_and_the_station_gets_only_its_verdicts(stages, endpoint):
    endpoint.script = model_or_judge
    rows = [row | {"output": row["output"].replace("It", "The answer")} for row in OUTPUTS]
    spec = judged(endpoint.url, judge={"revision": "r1"}) | {"models": [OLD], "station": {"path": "station"}}
    summary = grade(stages, rows, **spec)

    assert (accuracy(summary), len(asked_of(endpoint)), len(endpoint.requests)) == (75, 4, 4)
    published = "".join(path.read_text() for path in (stages.root / "station").rglob("*.jsonl"))
    assert (published.count("my grade"), published.count("The answer is")) == (4, 0)


def test_what_needs_a_model_that_can_be_asked_is_refused(stages):
    (stages.root / "talk.py").write_text("def talk(row):\n    yield\n")
    plain = {"name": "quiz", "path": "quiz.jsonl"}
    ranked = {"prompt": "{{ number }}", "choices": ["a", "b"], "answer": "a", "method": "LogLikelihood"}
    for fields, words in [
        (ranked | {"answerIs": "Text"}, "needs log-likelihoods"),
        ({"prompt": "{{ number }}", "method": "Perplexity"}, "needs log-likelihoods"),
        ({"program": "talk.py:talk"}, "may ask again"),
    ]:
        with pytest.raises(InvalidInputError, match=f"cannot answer the dataset quiz, since .*{words}"):
            grade(stages, OUTPUTS, plain | fields)
    with pytest.raises(InvalidInputError, match="a judge must be a model that is asked"):
        grade(stages, OUTPUTS, judges=[OLD | {"name": "judge"}])


def test_the_file_must_lie_within_the_runs_volumes(stages, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "predictions.jsonl"
    write(stages, OUTPUTS, outside)
    limits = Confinement(set_by="operator", directories=[str(stages.root.resolve())])
    spec = {"models": [{"name": "old", "answers": {"path": str(outside)}}], "datasets": [doubling()]}

    with pytest.raises(InvalidInputError, match="leads outside the run's volumes"):
        PlanTask(stages.file("Plan", manifest=spec, confinement=limits)).run()


TASK = """
task: doubling
dataset_path: json
dataset_kwargs: {data_files: {test: %s}}
test_split: test
output_type: generate_until
doc_to_text: "Double {{number}}"
doc_to_target: "{{twice}}"
repeats: 3
filter_list:
  - name: vote
    filter: [{function: regex, regex_pattern: '([0-9]+)'}, {function: majority_vote}, {function: take_first}]
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
"""


@pytest.mark.slow
def test_a_task_of_the_harness_takes_outputs_by_doc_id(stages):
    (stages.root / "doubling.yaml").write_text(TASK % (stages.root / "quiz.jsonl"))
    votes = ["100", "922", "455", "666"]
    rows = [
        {"id": number, "repeat": repeat, "output": f"It is {vote}"}
        for number, own in enumerate(votes)
        for repeat, vote in enumerate(own)
    ]
    dataset = {"lmEval": {"task": "doubling.yaml", "applyChatTemplate": True}, "limit": 3}

    summary = grade(stages, rows, dataset)
    assert values(summary) == {("doubling", "exact_match,vote"): pytest.approx(200 / 3)}
    assert summary.scores[0].chat_template is None
    with pytest.raises(InvalidInputError, match="no row of doubling has the id '4'"):
        grade(stages, [*rows, {"id": 4, "output": "8"}], dataset)
