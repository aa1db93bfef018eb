"""`evalfleet run` on a real vLLM."""

import pytest

from support.hub import hub_model
from support.manifests import served
from support.model_servers import NAME, serving, vllm
from support.shared import SMOL, read_jsonl, shared_file, write_jsonl
from support.wikitext import harness_scores, short_copy

pytestmark = [pytest.mark.model, pytest.mark.vllm]

# Each digit and each comma is a token.
COUNTING = "1,2,3,4,5,6,7,8,9,0,"
QUIZ = {"name": "quiz", "path": "quiz.jsonl", "prompt": "{{ question }}", "answer": "{{ answer }}"}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(vllm(hub_model(SMOL), context=256), tmp_path_factory.mktemp("vllm") / "server.log") as url:
        yield url


def both_apis(url):
    return [served(url, "chat", model=NAME), served(url, "plain", model=NAME, api="Completions")]


def write_questions(project, *texts):
    write_jsonl(project.folder / "quiz.jsonl", [{"question": text, "answer": "Paris"} for text in texts])


def test_chat_and_completions(project, url):
    write_questions(project, "The capital of France is")
    project.write(models=both_apis(url), datasets=[QUIZ | {"generation": {"maxTokens": 16, "stop": ["."]}}])
    result = project.run()
    [chat], [plain] = result.rows("chat"), result.rows("plain")
    # What transformers answers, with the chat template and without.
    assert (chat["output"], chat["usage"]["promptTokens"]) == ("The capital of France is Paris", 35)
    assert (plain["output"], plain["usage"]["promptTokens"], plain["outcome"]) == (" Paris", 5, "correct")


def test_a_prompt_that_is_too_long_or_whose_reply_fills_the_context_is_rejected(project, url):
    write_questions(project, "The capital of France is", COUNTING * 20, COUNTING * 12)
    dataset = QUIZ | {"generation": {"maxTokens": 20, "stop": ["."]}, "maxRejected": 2}
    project.write(models=both_apis(url), datasets=[dataset])
    result = project.run()
    for model in ("chat", "plain"):
        short, *long = result.rows(model)
        assert "Paris" in short["output"]
        assert [(row["outcome"], "256" in row["error"]) for row in long] == [("rejected", True)] * 2


def test_log_likelihoods_are_those_of_lm_evaluation_harness(project, url):
    dataset = {
        "name": "arc",
        "path": str(shared_file("data/arc_easy/test.jsonl")),
        "limit": 20,
        "method": "LogLikelihood",
        "prompt": "Question: {{ question }}\nAnswer:",
        "choicesFrom": "choices.text",
        "answer": "{{ answerKey }}",
    }
    project.write(models=[served(url, model=NAME, api="Completions")], datasets=[dataset])
    references = read_jsonl(shared_file("reference/arc_easy_0shot.jsonl"))[:20]
    errors = []
    for ours, theirs in zip(project.run().rows(dataset="arc"), references, strict=True):
        errors += [abs(a - b) for a, b in zip(ours["logLikelihoods"], theirs["loglikelihoods"], strict=True)]
        assert ours["greedy"] == theirs["is_greedy"]
        assert ours["scores"] == {"accuracy": theirs["acc"], "accuracy_norm": theirs["acc_norm"]}
    print(f"\n{len(errors)} log-likelihoods are within {max(errors):.1e}")
    assert max(errors) < 1e-3


def test_perplexity_is_that_of_lm_evaluation_harness(project, url):
    dataset = short_copy(project.folder, rows=2) | {"window": 254}
    model = served(url, model=NAME, api="Completions", prefixToken="<|im_start|>")
    project.write(models=[model], datasets=[dataset])
    result = project.run()
    assert all(row["usage"]["outputTokens"] > 254 for row in result.rows(dataset="wiki"))
    ours = {score["metric"]: score["value"] for score in result.summary["scores"]}
    [theirs] = harness_scores(hub_model(SMOL), project.folder, {"maxLength": 254})
    print(f"\n{ours}; the harness: {theirs}")
    assert ours == pytest.approx(theirs, rel=0, abs=1e-4)
