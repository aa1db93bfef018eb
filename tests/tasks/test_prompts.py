"""What a model is asked, as planning puts it together."""

import gzip
import json

import pytest

from evalfleet_api.errors import InvalidInputError
from support.manifests import doubling, served
from support.shared import write_jsonl
from support.tiny_models import CHAT_TEMPLATE, tiny_model

SHOTS = {"count": 2, "path": "shots.jsonl"}


@pytest.fixture(autouse=True)
def shots(stages):
    write_jsonl(stages.root / "shots.jsonl", [{"number": n, "twice": 2 * n} for n in (50, 60, 70, 80, 90)])


def local(stages, **options):
    tiny_model(stages.root / "tiny", **options)
    return {"name": "tiny", "huggingFace": {"path": "tiny"}, "generation": {"maxTokens": 4}}


def test_an_endpoint_gets_shots_as_turns_and_the_datasets_settings_over_the_models(stages, endpoint):
    model = served(
        endpoint.url, generation={"maxTokens": 4096, "stop": ["x"], "topP": 0.5, "reasoning": "Never"}
    )
    stages.run(models=[model], datasets=[doubling(limit=1, fewShot=SHOTS, generation={"stop": ["Q:"]})])
    turns = [("user", "Double 50"), ("assistant", "100"), ("user", "Double 60"), ("assistant", "120")]
    assert endpoint.requests == [
        {
            "model": "served",
            "messages": [{"role": role, "content": text} for role, text in [*turns, ("user", "Double 0")]],
            "max_tokens": 4096,
            "temperature": 0,
            "stop": ["Q:"],
        }
    ]


def test_rows_with_one_prompt_share_a_greedy_answer_but_are_sampled_apart(stages, endpoint):
    write_jsonl(stages.root / "quiz.jsonl", [{"number": 1, "twice": 2}] * 3)
    assert stages.run(models=[served(endpoint.url)], datasets=[doubling()]).scores[0].rows == 3
    assert len(endpoint.requests) == 1
    stages.run(models=[served(endpoint.url, generation={"temperature": 0.7})], datasets=[doubling()])
    assert len({request["seed"] for request in endpoint.requests[1:]}) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "prompt", "continuations"),
    [
        (None, "Rules\n\nDouble 50 100\n\nDouble 0", [" 0", " x"]),
        (
            CHAT_TEMPLATE,
            "<s>[system]\nRules<|end|>[user]\nDouble 50<|end|>[assistant]\n100<|end|>"
            "[user]\nDouble 0<|end|>[assistant]\n",
            ["0", "x"],
        ),
    ],
    ids=["plain", "chat"],
)
def test_a_choice_follows_a_space_but_not_after_a_chat_header(stages, template, prompt, continuations):
    ranked = {"method": "LogLikelihood", "choices": ["{{ twice }}", "x"], "answer": "A", "scorer": None}
    dataset = doubling(limit=1, system="Rules", fewShot=SHOTS | {"count": 1}, **ranked)
    stages.plan(models=[local(stages, chat_template=template)], datasets=[dataset])
    (pending,) = stages.directory.glob("configs/*/*/tiny/quiz/pending.jsonl.gz")
    requests = json.loads(gzip.decompress(pending.read_bytes()))["requests"]
    assert [(item["context"], item["continuation"]) for item in requests] == [
        (prompt, end) for end in continuations
    ]


@pytest.mark.slow
def test_a_long_prompt_loses_whole_shots_and_says_so(stages):
    summary = stages.run(
        models=[local(stages, window=64)],
        datasets=[doubling(limit=1, system="Go", fewShot=SHOTS | {"count": 5})],
    )
    assert (
        stages.rows("tiny")[0]["prompt"]
        == "Go\n\nDouble 50 100\n\nDouble 60 120\n\nDouble 70 140\n\nDouble 0"
    )
    assert stages.rows("tiny")[0]["droppedShots"] == 2
    assert any("1 row lost few-shot examples" in warning for warning in summary.warnings)


@pytest.mark.slow
def test_a_row_that_cannot_fit_is_rejected_and_never_cut(stages):
    write_jsonl(stages.root / "quiz.jsonl", [{"number": "1" * 80, "twice": 2}, {"number": 1, "twice": 2}])
    summary = stages.run(models=[local(stages, window=64)], datasets=[doubling()])
    assert (summary.complete, summary.scores[0].outcomes["rejected"]) == (False, 1)
    assert "quiz.jsonl, line 1" in stages.rows("tiny")[0]["error"]


@pytest.mark.slow
def test_an_output_budget_beyond_the_window_is_refused_with_both_numbers(stages):
    with pytest.raises(InvalidInputError, match=r"32768.*2048"):
        stages.plan(models=[local(stages, window=2048)], datasets=[doubling(generation={"maxTokens": 32768})])


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [{}, {"method": "LogLikelihood", "choices": ["x", "yy"], "answer": "A", "scorer": None}],
    ids=["gen", "ll"],
)
def test_planning_and_the_engine_agree_on_what_fits_the_window(stages, method):
    write_jsonl(
        stages.root / "quiz.jsonl", [{"number": "1" * digits, "twice": 2} for digits in range(20, 45)]
    )
    dataset = doubling(fewShot=SHOTS | {"count": 1}, **method)
    summary = stages.run(models=[local(stages, window=64)], datasets=[dataset])
    assert summary.complete
    assert {row["prompt"].count("Double") for row in stages.rows("tiny")} == {1, 2}


HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Double 1"},
    {"role": "assistant", "content": "2"},
    {"role": "user", "content": "Double 3"},
]


@pytest.mark.parametrize(
    "source",
    [
        {"messages": [*HISTORY[:3], {"role": "user", "content": "Double {{ number }}"}]},
        {"messagesFrom": "chat"},
        {"messagesFrom": "cell"},
    ],
)
def test_a_conversation_goes_to_chat_as_turns_and_to_completions_as_text(stages, endpoint, source):
    row = {"number": 3, "twice": 6, "chat": HISTORY, "cell": json.dumps(HISTORY)}
    write_jsonl(stages.root / "quiz.jsonl", [row])
    models = [served(endpoint.url), served(endpoint.url, "base", api="Completions")]
    assert stages.run(models=models, datasets=[doubling(prompt=None, **source)]).scores[0].value == 100
    chat, plain = endpoint.requests
    assert (chat["messages"], plain["prompt"]) == (HISTORY, "Be brief.\n\nDouble 1 2\n\nDouble 3")


@pytest.mark.parametrize(
    ("chat", "words"),
    [
        (HISTORY[:3], "end with the user's"),
        ([], "not a list of 1 to"),
        ("hello", "is not JSON"),
        ([{"from": "human", "value": "Hello"}], "message 1 needs a role"),
        ([{"role": "user", "content": "Hello", "name": "x"}], "cannot be sent"),
    ],
)
def test_a_conversation_that_cannot_be_asked_is_refused_by_its_line(stages, endpoint, chat, words):
    write_jsonl(stages.root / "quiz.jsonl", [{"twice": 6, "chat": HISTORY}, {"twice": 6, "chat": chat}])
    with pytest.raises(InvalidInputError, match=f"quiz.jsonl, line 2: messagesFrom: .*{words}"):
        stages.plan(models=[served(endpoint.url)], datasets=[doubling(prompt=None, messagesFrom="chat")])
