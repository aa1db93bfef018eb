"""Whatever the architecture and the batch, the engine says what a plain forward pass says."""

import pytest

from evalfleet_store.requests import LikelihoodRequest
from evalfleet_task.models.huggingface.sizing import Budget
from huggingface.harness import GENERATIONS, LIKELIHOODS, PROMPTS, Oracle, ask, engine_for, shuffled
from support.tiny_models import tiny_model

pytestmark = pytest.mark.slow

EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
SLIDES = {"sliding_window": 8}
# The prompts lie on both sides of the switch, and some generations cross it.
LONG_ROPE = {
    "rope_parameters": {
        "rope_type": "longrope",
        "short_factor": [1.0] * 4,
        "long_factor": [4.0] * 4,
        "original_max_position_embeddings": 54,
    },
    "original_max_position_embeddings": 54,
}
HYBRID = {"attn_layer_indices": [1], "mamba_n_heads": 8, "mamba_d_state": 8, "mamba_chunk_size": 16}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
GEMMA3 = {
    "text_config": {
        **SLIDES,
        "vocab_size": 266,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
        "head_dim": 8,
        "initializer_range": 0.3,
    },
    "vision_config": VISION,
}
CASES = [
    *[
        (name, {}, "SHARED")
        for name in ("llama", "gpt2", "gpt_neox", "gemma", "granite", "olmo", "olmo2", "phi", "phi3")
    ],
    *[(name, {}, "SHARED") for name in ("qwen2", "qwen3", "smollm3", "starcoder2", "mixtral")],
    ("mistral", {"sliding_window": None}, "SHARED"),
    ("granite", SLIDES, "SHARED"),
    ("qwen2_moe", {**EXPERTS, "shared_expert_intermediate_size": 16}, "SHARED"),
    ("qwen3_moe", EXPERTS, "SHARED"),
    *[(name, SLIDES, "PADDED") for name in ("mistral", "gemma2", "gemma3_text", "cohere2", "olmo3")],
    ("qwen2", {**SLIDES, "use_sliding_window": True, "max_window_layers": 1}, "PADDED"),
    ("gpt_oss", {**SLIDES, "num_local_experts": 4}, "PADDED"),
    ("gemma3", GEMMA3, "PADDED"),
    ("bloom", {}, "PADDED"),
    ("mamba", {}, "EQUAL"),
    ("bamba", HYBRID, "EQUAL"),
    ("mpt", {}, "EQUAL"),
    ("opt", {"ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.3}, "EQUAL"),
    ("openai-gpt", {}, "EQUAL"),
    ("phi3", LONG_ROPE, "EQUAL"),
]


@pytest.mark.parametrize(
    ("architecture", "config", "batching"), CASES, ids=[f"{name}-{way}" for name, _, way in CASES]
)
def test_answers_equal_a_plain_forward_pass_at_any_batch_size(tmp_path, architecture, config, batching):
    folder = tiny_model(tmp_path, architecture=architecture, **config)
    oracle = Oracle(folder)
    likelihoods, generations = shuffled(LIKELIHOODS)[:20], shuffled(GENERATIONS)
    scores = [oracle.likelihood(request) for request in likelihoods]
    texts = [oracle.text(request) for request in generations]
    assert len(set(texts)) > len(texts) / 2, "the model must heed its prompt, or the test shows nothing"

    for size in (1, 4, 5):
        engine = engine_for(folder, batchSize=size)
        assert engine.batching.name == batching
        assert [reply.log_likelihood for reply in ask(engine, likelihoods)] == pytest.approx(scores, abs=1e-4)
        assert [reply.text for reply in ask(engine, generations)] == texts

    # A long continuation takes several passes.
    engine.budget, long = Budget(4, 16, 4096), LikelihoodRequest("long", PROMPTS[0], PROMPTS[6])
    assert ask(engine, [long])[0].log_likelihood == pytest.approx(oracle.likelihood(long), rel=1e-5)


def test_every_architecture_that_is_trusted_with_a_mask_is_tested():
    from evalfleet_task.models.huggingface import architectures

    assert {name for name, _, way in CASES if way == "SHARED"} == architectures.SHARING
    assert {name for name, _, way in CASES if way == "PADDED"} >= architectures.PADDING


def test_greedy_text_equals_that_of_transformers_generate(each_batching):
    oracle = Oracle(each_batching)
    for request, reply in zip(GENERATIONS, ask(engine_for(each_batching), GENERATIONS), strict=True):
        prompt = oracle.tokenizer(request.prompt, return_tensors="pt")
        output = oracle.network.generate(**prompt, do_sample=False, max_new_tokens=request.max_tokens)
        new = output[0, prompt["input_ids"].shape[1] :]
        assert reply.text == oracle.tokenizer.decode(new).removesuffix("</s>")
        assert (reply.prompt_tokens, reply.output_tokens) == (prompt["input_ids"].shape[1], len(new))


@pytest.mark.parametrize("fault", [lambda *_: None, lambda *_: 1 / 0], ids=["silent", "loud"])
def test_an_unknown_model_whose_cache_is_faulty_runs_without_it(tmp_path, monkeypatch, fault):
    def keep_the_wrong_rows(cache, rows):
        fault()
        cache.batch_select_indices(rows - rows[0])

    monkeypatch.setattr("transformers.Cache.reorder_cache", keep_the_wrong_rows)
    folder = tiny_model(tmp_path, architecture="arcee")
    engine = engine_for(folder)
    assert engine.batching.name == "UNCACHED"
    assert [reply.text for reply in ask(engine, GENERATIONS)] == list(map(Oracle(folder).text, GENERATIONS))
