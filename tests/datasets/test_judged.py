"""The cells that a judged dataset keeps for the judge's prompt."""

import pytest

from evalfleet_api.scorers import Scorer
from evalfleet_task.scorers import Reference
from evalfleet_task.scorers.judge import JudgeScorer
from support.row_files import as_parquet

ROW = {"q": "Why?", "a": "So.", "rubric": "Be brief."}
WITH_AN_IMAGE = as_parquet([ROW | {"image": {"bytes": b"\x89PNG"}}])


def judge(prompt):
    return {"type": "Judge", "judge": "referee", "prompt": prompt}


def question_on(example, prompt):
    scorer = JudgeScorer(Scorer.model_validate(judge(prompt)))
    return scorer.question("Because.", Reference(example.gold, inputs=example.inputs), "the test")


@pytest.mark.parametrize("prompt", [None, "{{ output }} {{ rubric }}", '{{ output }} {{ row["rubric"] }}'])
@pytest.mark.parametrize(
    ("path", "content"), [("quiz.parquet", WITH_AN_IMAGE), ("quiz.jsonl", [ROW | {"note": "\ud800"}])]
)
def test_a_cell_without_text_does_not_matter_where_the_judge_is_not_shown_it(load, prompt, path, content):
    (example,) = load(content, path=path, scorer=judge(prompt))
    assert example.inputs == load([ROW], scorer=judge(prompt))[0].inputs


@pytest.mark.parametrize(
    "shown", ["{{ image.bytes }}", "{{ row | tojson }}", '{% if "?" in output %}{{ image.bytes }}{% endif %}']
)
def test_a_cell_without_text_is_refused_where_the_judge_may_be_shown_it(refusal, shown):
    message = refusal(WITH_AN_IMAGE, path="quiz.parquet", scorer=judge("{{ output }} " + shown))
    assert message.startswith("quiz.parquet, row 1: scorer.prompt: a cell holds bytes that are not UTF-8")


@pytest.mark.parametrize(
    ("row", "prompt"),
    [
        (ROW | {"Row": 7}, '{{ output }} {{ rubric | default("") }}'),
        (ROW | {"row": 7}, '{{ output }} {{ row["rubric"] }}'),
        ({"q": "Why?", "a": "So.", "row": ROW}, '{{ output }} {{ row["rubric"] }}'),
        (ROW, '{% set rubric = rubric | default("") %}{{ output }} {{ rubric }}'),
    ],
)
def test_the_judge_is_shown_the_cell_that_its_prompt_names(load, row, prompt):
    (example,) = load([row], scorer=judge(prompt))
    assert question_on(example, prompt) == "Because. Be brief."


@pytest.mark.parametrize("prompt", ['Grade {{ row["output"] }}', "Grade {{ row.output }}"])
def test_a_column_named_output_does_not_pass_for_the_reply(refusal, prompt):
    assert "the judge would not see the reply" in refusal([ROW | {"output": "So."}], scorer=judge(prompt))


def test_a_name_that_two_columns_could_have_is_refused(refusal):
    message = refusal([ROW | {"Note": 1, "NOTE": 2}], scorer=judge("{{ output }} {{ note }}"))
    assert "line 1: scorer.prompt: 'note' could be any of the columns" in message
