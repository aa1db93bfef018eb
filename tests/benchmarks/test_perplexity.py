"""Method Perplexity and the benchmark wikitext, from a manifest to a score."""

import math
import runpy
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_task.templating.wikitext import detokenize
from support.endpoint import Response, refusal
from support.manifests import served
from support.shared import DISTILGPT2, write_jsonl
from support.stages import Stages
from support.tiny_models import CHAT_TEMPLATE, tiny_model
from support.wikitext import articles, harness_scores, short_copy

WIKI = {"name": "wiki", "path": "wiki.jsonl", "method": "Perplexity", "prompt": "{{ page }}"}
PAGES = [" Two words \n", "né", ""]


@pytest.fixture
def stages(tmp_path):
    write_jsonl(tmp_path / "wiki.jsonl", [{"page": page} for page in PAGES])
    return Stages(tmp_path)


def one_nat_for_each_byte(body):
    values = [None, *[-1.0] * len(body["prompt"])]
    return Response(
        body={
            "choices": [{"text": "", "logprobs": {"tokens": ["x"] * len(values), "token_logprobs": values}}]
        }
    )


@pytest.fixture
def model(endpoint):
    endpoint.script = one_nat_for_each_byte
    endpoint.posted_pages["/tokenize"] = lambda body: Response(body={"tokens": [*body["prompt"].encode()]})
    return served(endpoint.url, api="Completions", prefixToken="^", retries=0)


def values_of(summary, dataset="wiki", model=None):
    scores = (score for score in summary.scores if score.dataset == dataset and model in (None, score.model))
    return {score.metric: score.value for score in scores}


def test_the_metrics_are_of_the_whole_corpus(stages, model):
    summary = stages.run(models=[model], datasets=[WIKI | {"window": 4}])
    expected = {
        "word_perplexity": math.exp(15 / 6),
        "byte_perplexity": math.e,
        "bits_per_byte": 1 / math.log(2),
    }
    assert values_of(summary) == pytest.approx(expected)
    assert {(score.unit, score.higher_is_better, score.mode) for score in summary.scores} == {
        ("Plain", False, "ll")
    }
    assert [row["logLikelihoods"] for row in stages.rows(dataset="wiki")] == [[-12], [-3], [0]]


def test_continuing_asks_only_the_missing_document_and_another_window_asks_all(stages, model, endpoint):
    def requests_of(**fields):
        endpoint.requests.clear()
        summary = stages.run(models=[model], datasets=[WIKI | {"window": 4} | fields])
        assert summary.complete
        return len(endpoint.requests), summary.scores[0].version

    endpoint.script = lambda body: refusal(500) if ord("n") in body["prompt"] else one_nat_for_each_byte(body)
    with pytest.raises(PermanentError, match="1 of 3 requests failed"):
        requests_of()
    endpoint.script = one_nat_for_each_byte
    runs = [requests_of(), requests_of(countedText="{{ page }}!"), requests_of(window=6)]
    assert [asked for asked, _ in runs] == [1, 0, 3]
    assert len({version for _, version in runs}) == 3
    model["openAI"]["prefixToken"] = "$"
    assert requests_of()[0] == 4


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        (WIKI, "set window"),
        (WIKI | {"window": 4, "prompt": "text"}, "shows no column"),
        (WIKI | {"window": 4, "prompt": None}, "needs the text to score"),
        (WIKI | {"answer": "{{ page }}", "repeats": 2}, "remove answer, repeats"),
        (WIKI | {"window": 4, "method": "Generate"}, "go with method Perplexity"),
        ({"benchmark": "wikitext", "path": "wiki.jsonl", "window": 4}, "62"),
        ({"benchmark": "wikitext", "method": "Generate"}, "no form for Generate"),
        ({"benchmark": "wikitext", "fewShot": {"count": 1}}, "remove fewShot"),
        ({"benchmark": "gsm8k", "method": "Perplexity"}, "no form for Perplexity"),
    ],
)
def test_a_mistake_is_refused_at_planning(stages, model, dataset, words):
    with pytest.raises(InvalidInputError, match=words):
        stages.plan(models=[model], datasets=[dataset])


@pytest.mark.parametrize("dataset", [WIKI, {"name": "wiki", "benchmark": "wikitext", "path": "wiki.jsonl"}])
def test_a_model_that_cannot_score_documents_is_refused_at_planning(stages, endpoint, dataset):
    (stages.root / "own.py").write_text("from evalfleet_task.models import Backend\nclass Own(Backend): pass")
    models = {
        "Chat API": served(endpoint.url),
        "custom backend": {"name": "own", "custom": {"backend": "own.py:Own"}},
    }
    for words, model in models.items():
        with pytest.raises(InvalidInputError, match=words):
            stages.plan(models=[model], datasets=[dataset | {"window": 4}])
    assert endpoint.requests == []


@pytest.mark.slow
def test_a_local_model_gets_no_chat_template_and_no_window_beyond_its_own(stages):
    tiny_model(stages.root / "tiny", chat_template=CHAT_TEMPLATE, window=8)
    models = [
        {"name": mode, "huggingFace": {"path": "tiny", "chatTemplate": mode}} for mode in ("Always", "Never")
    ]
    summary = stages.run(models=models, datasets=[WIKI])
    assert summary.complete
    assert values_of(summary, model="Always") == values_of(summary, model="Never")
    assert {score.chat_template for score in summary.scores} == {False}
    with pytest.raises(InvalidInputError, match="window is 9, and the model's is 8"):
        stages.plan(models=models, datasets=[WIKI | {"window": 9}])


@pytest.fixture(scope="module")
def their_detokenizer():
    [package] = find_spec("lm_eval").submodule_search_locations
    found = runpy.run_path(str(Path(package, "tasks/wikitext/preprocess_wikitext.py")))
    return lambda page: found["wikitext_detokenizer"]({"page": page})


def test_every_article_is_detokenized_as_the_harness_does_it(their_detokenizer):
    pages = articles()
    assert len(pages) == 62
    assert list(map(detokenize, pages)) == list(map(their_detokenizer, pages))


@given(st.lists(st.sampled_from([*"()[]{}\"'=sN°/5:,. \n\x1c", " ", " @-@ ", "= ", "/' 5/"])).map("".join))
def test_any_text_is_detokenized_as_the_harness_does_it(their_detokenizer, text):
    assert detokenize(text) == their_detokenizer(text)


@pytest.mark.slow
@pytest.mark.model
def test_wikitext_has_the_numbers_of_the_harness(stages):
    from huggingface_hub import snapshot_download

    folder = snapshot_download(DISTILGPT2, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    dataset = short_copy(stages.root, rows=2, at_least=5500)
    datasets = [dataset, dataset | {"name": "narrow", "window": 100}]
    summary = stages.run(models=[{"name": "gpt2", "huggingFace": {"path": folder}}], datasets=datasets)
    assert all(row["usage"]["outputTokens"] > 1024 for row in stages.rows("gpt2", "wiki"))
    exact = {"exactSoftmax": True}
    usual, wide, narrow = harness_scores(folder, stages.root, {}, exact, exact | {"maxLength": 100})
    print(f"\n{values_of(summary)}; the harness: {usual}, and with its softmax in float64: {wide}")
    assert values_of(summary) == pytest.approx(usual, rel=2e-5)
    # On a CPU, the harness's float32 softmax is off by several millionths for each token, always one way.
    assert values_of(summary) == pytest.approx(wide, rel=0, abs=1e-4)
    assert values_of(summary, "narrow") == pytest.approx(narrow, rel=0, abs=1e-4)
