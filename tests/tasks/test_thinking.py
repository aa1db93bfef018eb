"""Thinking is never graded, whatever marks it, and a reply's grade depends on that reply alone."""

import pytest

from support.endpoint import completion, question_of
from support.judging import asked_of, judged
from support.manifests import doubling, served
from support.shared import write_jsonl

DRAFT = "Perhaps the answer is 7.\n\nNo."
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
# What opens the thinking, what closes it, and what ends the answer.
MARKS = [
    ("<think>", "</think>\n\n", ""),
    ("<seed:think>", "</seed:think>", ""),
    ("<thought>\n", "\n</thought>\n\n", ""),
    ("[THINK]", "[/THINK]", ""),
    ("<|channel|>analysis<|message|>", FINAL, ""),
    ("<|start|>assistant<|channel|>analysis<|message|>", FINAL, "<|return|>"),
    ("<|channel|>analysis<|message|>", FINAL.replace("final", "final <|constrain|>json"), ""),
    ("<|channel|>analysis<|message|>", "<|end|>", ""),
    ("analysis", "assistantfinal", ""),
    ("<|channel>thought\n", "<channel|>", ""),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    ("<|begin_of_thought|>\n", "<|end_of_thought|>\n\n<|begin_of_solution|>\n", "<|end_of_solution|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>", ""),
]


def graded(stages, endpoint, replies, gold="42", **dataset):
    """The rows of results, for one question a reply."""
    write_jsonl(stages.root / "quiz.jsonl", [{"number": n, "twice": gold} for n in range(len(replies))])
    endpoint.script = lambda body: replies[int(question_of(body).split()[-1])]
    stages.run(models=[served(endpoint.url)], datasets=[doubling(**dataset)])
    return stages.rows()


def cut(text):
    return completion(text, "length")


def outcomes(rows):
    return [row["outcome"] for row in rows]


def test_each_kind_of_thinking_is_set_apart_and_no_stop_string_ends_it(stages, endpoint):
    replies = [f"{opening}{DRAFT}{closing}Oslo{end}" for opening, closing, end in MARKS]
    replies += [f"{DRAFT}{closing}Oslo{end}" for _, closing, end in MARKS if closing != "<|end|>"]
    rows = graded(stages, endpoint, replies, "Oslo", scorer={"type": "Exact"}, generation={"stop": ["\n\n"]})
    assert {(row["reasoning"], row["output"], row["outcome"]) for row in rows} == {(DRAFT, "Oslo", "correct")}


def test_thinking_that_was_cut_off_is_no_answer(stages, endpoint):
    rows = graded(stages, endpoint, [cut(f"{opening}So the answer is 42. Next") for opening, *_ in MARKS])
    assert {(row["output"], row["outcome"]) for row in rows} == {("", "truncated")}


def test_an_answer_in_its_own_marks_needs_no_thinking_and_other_text_stays(stages, endpoint):
    marked = ["<|channel|>final<|message|>Oslo", "<|START_RESPONSE|>Oslo<|END_RESPONSE|>"]
    plain = ["analysis of Oslo", "analysisResult = 1", "Oslo<|end|>Bergen", "Use <think> and </think>."]
    plain += ["analysisType is Oslo", 'end = "</thought>"']
    rows = graded(stages, endpoint, marked + plain, "Oslo", scorer={"type": "Exact"})
    assert [row["output"] for row in rows] == ["Oslo", "Oslo", *plain]


@pytest.fixture
def unsplit(monkeypatch):
    """While it lasts, answers are stored by code that knows no marks."""
    monkeypatch.setattr("evalfleet_task.models.thinking._KNOWN", ())
    return monkeypatch


def test_answers_that_were_stored_whole_are_split_when_they_are_graded_again(stages, endpoint, unsplit):
    replies = [
        f"<|channel|>analysis<|message|>The answer is 7{FINAL}42",
        cut("<|channel>thought\nAnswer: 42."),
    ]
    assert outcomes(graded(stages, endpoint, replies)) == ["wrong", "correct"]
    unsplit.undo()
    assert outcomes(graded(stages, endpoint, replies)) == ["correct", "truncated"]
    assert len(endpoint.requests) == 2


def test_under_never_marks_are_text_when_graded_too(stages, endpoint):
    (row,) = graded(stages, endpoint, ["<think>7</think>42"], generation={"reasoning": "Never"})
    assert (row["output"], "reasoning" in row) == ("<think>7</think>42", False)


def test_a_verdict_that_was_stored_whole_is_read_and_not_asked_again(stages, endpoint, unsplit):
    verdict = f"<|channel|>analysis<|message|>Do they differ? No, the same.{FINAL}A"
    endpoint.script = lambda body: verdict if body["model"] == "judge" else "0"
    assert stages.run(**judged(endpoint.url, limit=1)).scores[0].value is None
    unsplit.undo()
    assert stages.run(**judged(endpoint.url, limit=1)).scores[0].value == 100
    assert len(asked_of(endpoint)) == 1


DOUBTED = [
    "Maybe the answer is 42. Wait, that cannot be right",
    "Maybe the answer is 42",
    "The answer is 42. Hmm, 6 times",
    "So far the answer is 42. But then the",
    "The answer is 42, unless the",
    "The answer is 42.\n\nHowever, the problem says",
    "The answer is 42. It fits. Let me double-check: 6",
    "The answer is 42. No, that's not right. 42 is the",
    "The answer is 42. I made a mistake in the",
    "\\boxed{42}\n\nActually, I should",
    "答案是 42。等等，这",
    "First guess: the answer is 42. Now I go through the other cases one by",
    "The answer is 42. Oops, that is incorrect. Redoing it:",
    "The answer is 42? Not so fast. The",
]
STANDING = [
    "42",
    "The answer is 42. To check, 3",
    "The answer is 42, or six sevens. They had to wait, but",
    'The answer is 42. "Wait," said Tom, and',
    " 42\n\nTom has 5 apples. But Ann has",
    " The answer is 42.\n\nQuestion: Tom has 5.\nAnswer: Maybe 5. That is wrong",
    "The answer is 7. That's wrong. The answer is 42. It follows from",
    "Wait, I should double it: 2 x 21.\n\nThe answer is 42.\n\nIn general",
    "The answer is 42. Although doubling is simple, it is worth",
    "The answer is 42.\n\nLet me verify: 21 + 21 = 42, which is correct. Doubling is",
    "Let me check each step. The answer is 42. It follows from",
]


@pytest.mark.parametrize("api", ["Chat", "Completions"])
def test_a_reply_that_was_cut_off_keeps_an_answer_unless_it_doubted_it(stages, endpoint, api):
    replies = DOUBTED + STANDING
    write_jsonl(stages.root / "quiz.jsonl", [{"number": n, "twice": 42} for n in range(len(replies))])
    endpoint.script = lambda body: cut(replies[int(question_of(body).split()[-1])])
    stages.run(models=[served(endpoint.url, api=api)], datasets=[doubling()])
    expected = dict.fromkeys(DOUBTED, "truncated") | dict.fromkeys(STANDING, "correct")
    assert dict(zip(replies, outcomes(stages.rows()), strict=True)) == expected


@pytest.mark.parametrize(
    ("scorer", "gold"),
    [
        ({"type": "ShortAnswer"}, "Oslo"),
        ({"type": "Contains"}, "Oslo"),
        ({"type": "Math"}, "\\frac{1}{2}"),
        ({"type": "Pattern", "pattern": r"answer is (\w+)"}, "Oslo"),
    ],
)
def test_the_rule_holds_under_every_scorer_and_only_for_a_reply_that_was_cut_off(
    stages, endpoint, scorer, gold
):
    stated = f"The answer is {gold}.\n" if scorer["type"] != "Math" else f"So \\boxed{{{gold}}}.\n"
    replies = [cut(f"{stated}But I should"), f"{stated}But I should", cut(f"{stated}It lies")]
    rows = graded(stages, endpoint, replies, gold, scorer=scorer)
    assert outcomes(rows) == ["truncated", "correct", "correct"]
    assert rows[0]["details"]["doubt"].startswith("But")


def test_words_of_doubt_can_be_the_answer(stages, endpoint):
    assert outcomes(graded(stages, endpoint, [cut("maybe")], "maybe", scorer={"type": "Exact"})) == [
        "correct"
    ]


def test_thinking_that_the_servers_template_opened_never_reaches_a_judge(stages, endpoint):
    endpoint.script = lambda body: cut("It is 0. Wait, that")
    (score,) = stages.run(**judged(endpoint.url, limit=1)).scores
    assert (score.outcomes["truncated"], asked_of(endpoint)) == (1, [])


@pytest.mark.parametrize("company", ["<think>Hm</think>42", "42"])
def test_a_rows_grade_does_not_depend_on_the_other_rows(stages, endpoint, company):
    replies = [
        cut("Maybe the answer is 42. Wait, that cannot be right"),
        cut("The answer is 42. It"),
        company,
    ]
    for limit in (2, 3):
        assert outcomes(graded(stages, endpoint, replies, limit=limit))[:2] == ["truncated", "correct"]


def test_a_story_may_say_wait_and_so_may_what_follows_a_stop_string(stages, endpoint):
    story = "He ran. Wait! he cried. Hmm, said the guard. The doors"
    endpoint.script = lambda body: "Rating: 5" if body["model"] == "judge" else cut(story)
    (score,) = stages.run(**judged(endpoint.url, scorer={"scale": {"min": 1, "max": 5}}, limit=1)).scores
    assert (score.value, stages.rows()[0]["output"]) == (100, story)

    replies = [cut("The answer is 42.\n\nQuestion: Double 7\nHmm, 7. Wait, it")]
    assert outcomes(graded(stages, endpoint, replies, generation={"stop": ["Question:"]})) == ["correct"]


def test_a_chat_reply_that_keeps_interrupting_itself_until_it_is_cut_off_is_thinking(stages, endpoint):
    (row,) = graded(stages, endpoint, [cut("Hmm, twice 21. Wait, is it 21? Yes. The answer is 42. Next")])
    assert (row["outcome"], row["output"]) == ("truncated", "")


@pytest.mark.parametrize(("opens", "value"), [(True, 50), (False, 100)])
def test_credit_for_what_may_be_thinking_withholds_the_score_until_the_manifest_says(
    stages, endpoint, opens, value
):
    graded(stages, endpoint, [cut("The answer is 42. It"), "Twice 21.</think>42"])
    summary = stages.summarize()
    assert (summary.scores[0].value, summary.scores[0].value_bounds) == (None, [50, 100])
    assert "set openAI.opensThinking" in summary.model_dump_json()

    (score,) = stages.run(models=[served(endpoint.url, opensThinking=opens)], datasets=[doubling()]).scores
    assert (score.value, len(endpoint.requests)) == (value, 2)


@pytest.mark.parametrize(
    ("reply", "company", "value"),
    [("42. It", "<think>Hm</think>42", 100), ("42. It", "42", 100), ("7. It", "Hm</think>42", 50)],
)
def test_a_score_stands_if_no_credit_is_in_doubt(stages, endpoint, reply, company, value):
    graded(stages, endpoint, [cut(f"The answer is {reply}"), company])
    assert stages.summarize().scores[0].value == value
