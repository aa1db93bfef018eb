"""A judged dataset, through both rounds."""

import pytest

from evalfleet_api.errors import InvalidInputError
from support.endpoint import completion, question_of, refusal
from support.judging import asked_of, judged, model_or_judge, part
from support.manifests import doubling, served
from support.shared import write_jsonl

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _judge(endpoint):
    endpoint.script = model_or_judge


def on_row_3(reply, who="judge"):
    def script(body):
        asks_3 = (part(body, "question") if body["model"] == "judge" else question_of(body)) == "Double 3"
        return reply if body["model"] == who and asks_3 else model_or_judge(body)

    return script


def test_the_verdict_is_the_grade_and_is_kept_with_the_row(stages, endpoint):
    (score,) = stages.run(**judged(endpoint.url, generation={"maxTokens": 9, "stop": ["grade"]})).scores
    assert (score.value, score.outcomes["correct"], score.outcomes["wrong"]) == (75, 15, 5)
    row = stages.rows()[0]
    assert (row["output"], row["extracted"], row["outcome"]) == ("The answer is 1.", "B", "wrong")
    assert (row["judge"]["model"], row["judge"]["output"]) == (
        "judge",
        "After comparing both, my grade is B.",
    )
    assert row["judge"]["prompt"] in asked_of(endpoint)


def test_groups_and_gates_may_name_datasets_that_are_not_judged(stages, endpoint):
    spec = judged(endpoint.url)
    spec["datasets"].append(doubling("plain", path="quiz.jsonl"))
    groups = [{"name": "both", "members": ["quiz", "plain"]}]

    summary = stages.run(**spec, summaryGroups=groups, gates=[{"dataset": "plain", "min": 70}])

    assert {score.dataset: score.value for score in summary.scores} == {"quiz": 75, "plain": 75, "both": 75}
    assert [gate.passed for gate in summary.gates] == [True]


def test_only_new_replies_are_judged_and_another_judge_asks_no_model(stages, endpoint):
    spec = judged(endpoint.url, judge={"revision": "1"})
    (first,) = stages.run(**spec).scores
    assert stages.plan(**spec).pairs[0].scored

    endpoint.requests.clear()
    endpoint.script = lambda body: (
        "Six." if (body["model"], question_of(body)) == ("other", "Double 3") else model_or_judge(body)
    )
    spec["models"].append(served(endpoint.url, "other"))
    assert [score.value for score in stages.run(**spec).scores] == [75, 70]
    assert len(asked_of(endpoint)) == 1

    endpoint.requests.clear()
    spec["judges"][0]["openAI"]["revision"] = "2"
    assert not any(pair.scored for pair in stages.plan(**spec).pairs)
    assert stages.run(**spec).scores[0].version != first.version
    assert len(endpoint.requests) == len(asked_of(endpoint)) == 21


def test_a_judge_without_a_revision_is_told_from_another_by_its_name(stages, endpoint):
    spec = judged(endpoint.url)
    (first,) = stages.run(**spec).scores
    spec["judges"][0]["name"] = spec["datasets"][0]["scorer"]["judge"] = "strict"
    spec["judges"][0]["openAI"]["headers"] = {"X-Route": "strict"}
    assert not stages.plan(**spec).pairs[0].scored
    endpoint.script = lambda _: "Grade: B"
    (second,) = stages.run(**spec).scores
    assert (second.value, second.version == first.version) == (0, False)


def test_a_judge_that_samples_keeps_a_models_verdicts_when_another_is_put_before_it(stages, endpoint):
    endpoint.script = lambda body: "AB"[body["seed"] % 2] if body["model"] == "judge" else "The same."
    spec = judged(endpoint.url, judge={"generation": {"temperature": 1}})
    stages.run(**spec)
    before = stages.rows()
    spec["models"].insert(0, served(endpoint.url, "other"))
    stages.run(**spec)
    assert (stages.rows(), len(asked_of(endpoint))) == (before, 20)


def test_the_judge_is_told_what_the_right_choice_says_and_may_see_the_whole_row(stages, endpoint):
    write_jsonl(stages.root / "quiz.jsonl", [{"question": "Double 1", "A": "3", "B": "2", "answer": "B"}])
    scorer = {"type": "Judge", "judge": "judge", "prompt": '{{ output }} {{ gold }} {{ row.get("A", "?") }}'}
    endpoint.script = lambda _: "A"
    stages.run(
        **judged(endpoint.url) | {"datasets": [{"name": "quiz", "path": "quiz.jsonl", "scorer": scorer}]}
    )
    assert asked_of(endpoint) == ["A B. 2 3"]


@pytest.mark.parametrize(
    "reply", ["", "Hard to say.", completion("My grade is A. But", "length"), refusal(500, "down")]
)
def test_a_judge_that_fails_makes_no_answer_wrong_and_is_asked_again(stages, endpoint, reply):
    endpoint.script = on_row_3(reply)
    spec = judged(endpoint.url, judge={"retries": 0})
    summary = stages.run(**spec)
    (score,) = summary.scores
    assert (summary.complete, score.value, score.value_bounds) == (False, None, [70, 75])
    assert (score.outcomes["error"], score.outcomes["wrong"]) == (1, 5)
    assert "row 3: judge judge: " in summary.problems[0]

    endpoint.requests.clear()
    endpoint.script = model_or_judge
    assert stages.run(**spec).scores[0].value == 75
    assert len(endpoint.requests) == 1
    stages.run(**spec)
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("replies", [["A", "Hard to say."], ["Hard to say.", "A"]])
def test_of_two_datasets_with_one_question_the_one_without_a_verdict_is_asked_again(
    stages, endpoint, replies
):
    spec = judged(endpoint.url, limit=1)
    spec["datasets"].append(spec["datasets"][0] | {"name": "twin"})
    endpoint.script = lambda body: replies[len(asked_of(endpoint)) - 1] if body["model"] == "judge" else "1"
    first = {score.dataset: score.value for score in stages.run(**spec).scores}
    assert set(first.values()) == {100, None}

    endpoint.requests.clear()
    endpoint.script = lambda _: "B"
    second = {score.dataset: score.value for score in stages.run(**spec).scores}
    assert second == {dataset: value or 0 for dataset, value in first.items()}
    assert len(endpoint.requests) == 1


def test_a_judge_that_never_gives_a_verdict_ends_as_a_rejection(stages, endpoint):
    endpoint.script = on_row_3("Hard to say.")
    outcomes = [stages.run(**judged(endpoint.url)).scores[0].outcomes for _ in range(4)]
    assert [(each["error"], each["rejected"]) for each in outcomes] == [(1, 0)] * 3 + [(0, 1)]
    summary = stages.run(**judged(endpoint.url, maxRejected=1))
    assert summary.scores[0].value == 70
    assert "1 rejected row counted as zero (row 3: judge judge: it gave no verdict" in summary.warnings[0]
    assert len(asked_of(endpoint)) == 22


def test_an_empty_reply_and_thinking_never_reach_the_judge(stages, endpoint):
    endpoint.script = on_row_3(completion("<think>6, surely", "length"), who="served")
    (score,) = stages.run(**judged(endpoint.url)).scores
    assert (score.value, score.outcomes["truncated"], len(asked_of(endpoint))) == (70, 1, 19)


def test_each_repeat_is_judged(stages, endpoint):
    endpoint.script = lambda body: (
        "No idea." if body["model"] == "served" and body["seed"] % 2 else model_or_judge(body)
    )
    stages.run(**judged(endpoint.url, repeats=4, passAtK=[4], generation={"temperature": 1}))
    rows = [row for row in stages.rows() if row["index"] % 4]
    assert {(row["output"] == "No idea.", row["outcome"]) for row in rows} == {
        (True, "wrong"),
        (False, "correct"),
    }


def test_a_rating_with_a_prompt_of_ones_own_needs_no_right_answer(stages, endpoint):
    rows = [{"question": f"Double {n}", "output": "the file's", "Rubric": 1.5} for n in (1, 2)]
    write_jsonl(stages.root / "open.jsonl", rows)
    scorer = {"type": "Judge", "judge": "judge", "scale": {"min": 1, "max": 5}}
    scorer["prompt"] = '{{ prompt }} | {{ output }} | {{ row["output"] }} | {{ rubric }}'
    endpoint.script = lambda body: (
        "{{ 7 * 7 }}"
        if body["model"] == "served"
        else f"Rating: {2 if 'Double 1' in question_of(body) else 5}"
    )
    spec = judged(endpoint.url) | {"datasets": [{"name": "open", "path": "open.jsonl", "scorer": scorer}]}
    (score,) = stages.run(**spec).scores
    assert (score.metric, score.value, score.outcomes["scored"]) == ("rating", 62.5, 2)
    assert "correct" not in score.outcomes
    assert min(asked_of(endpoint)) == "Double 1 | {{ 7 * 7 }} | the file's | 1.5"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"scorer": {"prompt": "{{ output }} {{ rubric }}"}},
            "quiz.jsonl, line 1: scorer.prompt: there is no column",
        ),
        ({"scorer": {"prompt": "Is {{ gold }} right?"}}, "would not see the reply"),
        ({"answer": None}, "no right answer to go by"),
        ({"answer": None, "scorer": {"prompt": "{{ output }} {{ gold }}"}}, "there is no column 'gold'"),
        ({"scorer": {"judge": "jugde"}}, "names the judge jugde, which judges lacks; use judge"),
        ({"scorer": {"scale": {"min": 1, "max": 5}}, "passAtK": [1]}, "passAtK"),
    ],
)
def test_a_mistake_is_refused_before_any_model_is_asked(stages, endpoint, changes, words):
    with pytest.raises(InvalidInputError, match=words):
        stages.plan(**judged(endpoint.url, **changes))


def test_a_judge_that_cannot_be_found_stops_the_first_plan(stages, endpoint):
    spec = judged(endpoint.url) | {"judges": [{"name": "judge", "huggingFace": {"path": "./absent"}}]}
    with pytest.raises(InvalidInputError, match=r"model judge: .*absent"):
        stages.plan(**spec)


def test_a_station_supplies_verdicts_too(stages, endpoint):
    spec = judged(endpoint.url, judge={"revision": "1"}) | {
        "station": {"path": "station", "create": True, "read": True}
    }
    spec["models"] = [served(endpoint.url, revision="1")]
    spec["datasets"].append(doubling("plain", path="quiz.jsonl"))
    stages.run(**spec)
    endpoint.requests.clear()
    assert [score.value for score in type(stages)(stages.root, "another").run(**spec).scores] == [75, 75]
    assert endpoint.requests == []


def test_publishing_a_finished_experiment_includes_its_verdicts(stages, endpoint):
    spec = judged(endpoint.url, judge={"revision": "1"}) | {"models": [served(endpoint.url, revision="1")]}
    stages.run(**spec)
    spec["station"] = {"path": "station", "create": True, "read": True}
    assert stages.plan(**spec).pairs[0].scored
    stages.summarize()
    endpoint.requests.clear()
    assert type(stages)(stages.root, "another").run(**spec).scores[0].value == 75
    assert endpoint.requests == []
