"""Documents that are longer than the window."""

import pytest

from evalfleet_store.requests import Failure, LikelihoodRequest
from evalfleet_task.models.base import answer
from evalfleet_task.models.huggingface.sizing import Budget
from huggingface.harness import LIKELIHOODS, PROMPTS, ask, edit_weights, engine_for, watch_inputs
from support.tiny_models import BOS, EOS, tiny_model, tiny_tokenizer

pytestmark = pytest.mark.slow

TEXTS = [
    " ".join(PROMPTS),
    PROMPTS[5],
    "",
    "x",
    f"{BOS}It starts with BOS{EOS}",
    *("y" * n for n in range(30, 35)),
]


def documents(window, texts=TEXTS):
    return [LikelihoodRequest(f"document {n}", "", text, window) for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("architecture", "adds", "add_bos"),
    [
        ("llama", [BOS], "Auto"),
        ("llama", [BOS, EOS], "Never"),
        ("llama", [BOS, EOS], "Auto"),
        ("gpt2", [], "Auto"),
        ("gemma2", [BOS], "Auto"),
        ("mamba", [EOS], "Auto"),
    ],
)
def test_likelihoods_are_those_of_lm_evaluation_harness(tmp_path, architecture, adds, add_bos):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    folder = tiny_model(tmp_path, architecture=architecture, window=32, tokenizer=tiny_tokenizer(adds=adds))
    engine = engine_for(folder, addBOS=add_bos)
    instances = [Instance("loglikelihood_rolling", {}, (text,), 0) for text in TEXTS]
    for window in (32, 7, 1):
        # Its cache misreads two windows of a batch that score different parts of the same input.
        options = {"logits_cache": False} | ({"add_bos_token": False} if add_bos == "Never" else {})
        harness = HFLM(
            str(folder), device="cpu", dtype="float32", max_length=window, batch_size=16, **options
        )
        replies = ask(engine, documents(window) + LIKELIHOODS[-5:])[: len(TEXTS)]
        expected = harness.loglikelihood_rolling(instances, disable_tqdm=True)
        assert [reply.log_likelihood for reply in replies] == pytest.approx(expected, rel=1e-5)


def test_documents_are_delivered_as_the_run_goes_on(each_batching):
    engine, delivered = engine_for(each_batching), []
    engine.budget = Budget(64, 64, 4096)
    passes = watch_inputs(engine)
    texts = [f"{n} {TEXTS[0]}" for n in range(10)]
    answer(engine, documents(32, texts), lambda replies: delivered.extend([len(passes)] * len(replies)))
    assert delivered[0] < len(passes) / 3


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_the_logits_of_a_long_window_stay_within_the_budget(tmp_path, architecture):
    engine = engine_for(tiny_model(tmp_path, architecture=architecture))
    [expected] = ask(engine, documents(400, TEXTS[:1]))
    engine.budget, sizes = Budget(64, 64, 4096), []
    engine.network.register_forward_hook(lambda _, args, output: sizes.append(output.logits[..., 0].numel()))
    [reply] = ask(engine, documents(400, TEXTS[:1]))
    assert reply.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-5)
    assert max(sizes) <= 64


def test_a_document_with_a_failed_window_or_too_large_a_window_has_no_score(folder):
    [marker] = tiny_tokenizer(adds=[]).encode("\x07")
    edit_weights(folder, lambda weights: weights["model.embed_tokens.weight"][marker].fill_(float("nan")))
    engine = engine_for(folder)
    bad, good = ask(engine, documents(16, [f"{PROMPTS[0]}\x07{PROMPTS[0]}", PROMPTS[0]]))
    assert (type(bad), bad.kind, good.output_tokens) == (
        Failure,
        "error",
        len(tiny_tokenizer().encode(PROMPTS[0])),
    )
    assert [type(reply) for reply in ask(engine, documents(513, ["y" * 600]))] == [Failure]
