"""Where a generation ends, and how its tokens are drawn."""

from collections import Counter
from dataclasses import replace

import pytest

from evalfleet_store.requests import GenerationRequest, LikelihoodRequest
from evalfleet_task.models.base import answer
from huggingface.harness import (
    GENERATIONS,
    PROMPTS,
    Oracle,
    ask,
    device,
    edit_json,
    engine_for,
    scripted_model,
    shuffled,
    watch_inputs,
)
from support.tiny_models import tiny_model, tiny_tokenizer

pytestmark = pytest.mark.slow

SAMPLED = [
    GenerationRequest(f"{row}.{repeat}", prompt, 6 + repeat, 1.5, *limits, seed=2**63 + 10 * row + repeat)
    for row, prompt in enumerate(PROMPTS[:4])
    for repeat, limits in enumerate([(None, None), (None, None), (0.9, None), (None, 20)])
]


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    scripts = ["1ab<|end|>cd</s>", "2ABCDEFGHIJKLMNOPQRSTUVWXYZ", "3xyé語z", "4 .\n"]
    return scripted_model(tmp_path_factory.mktemp("scripted"), *scripts)


@pytest.mark.parametrize(
    ("prompt", "budget", "stop", "text", "reason", "tokens"),
    [
        ("1", 9, (), "ab<|end|>cd", "stop", 6),
        ("1", 6, (), "ab<|end|>cd", "stop", 6),
        ("1", 5, (), "ab<|end|>cd", "length", 5),
        ("1", 9, ("<|end|>",), "ab", "stop", 3),
        ("1", 9, ("end", "b<|e"), "a", "stop", 3),
        ("1", 9, ("1a",), "ab<|end|>cd", "stop", 6),
        ("2", 9, ("CDE",), "AB", "stop", 5),
        ("2", 5, ("CDE",), "AB", "stop", 5),
        ("2", 4, ("CDE",), "ABCD", "length", 4),
        ("2", 9, ("A",), "", "stop", 1),
        ("3", 9, ("é語",), "xy", "stop", 7),
        ("3", 8, ("\ufffd",), "xyé語z", "length", 8),
        ("4", 3, (), " .\n", "length", 3),
    ],
)
def test_text_ends_before_the_first_stop_or_eos(scripted, prompt, budget, stop, text, reason, tokens):
    [reply] = ask(engine_for(scripted), [GenerationRequest("k", prompt, budget, stop=stop)])
    assert (reply.text, reply.finish_reason, reply.output_tokens) == (text, reason, tokens)


def test_a_row_that_stops_leaves_the_batch_and_is_delivered_while_its_neighbour_runs_on(scripted):
    engine = engine_for(scripted)
    passes, delivered = watch_inputs(engine), []
    requests = [GenerationRequest(prompt, prompt, 20, stop=("<|end|>",)) for prompt in "12"]
    answer(engine, requests, lambda replies: delivered.extend((len(passes), each.text) for each in replies))
    assert delivered == [(3, "ab"), (20, "ABCDEFGHIJKLMNOPQRST")]
    assert [len(tokens) for [tokens] in passes[1:]] == [2] * 2 + [1] * 17


def test_every_eos_of_the_checkpoint_and_of_the_tokenizer_ends_the_text(tmp_path):
    folder = scripted_model(tmp_path, "1a<|end|>b", "2c</s>d", "3e<s>f")
    edit_json(folder / "generation_config.json", eos_token_id=[0, 2])
    replies = ask(engine_for(folder), [GenerationRequest(prompt, prompt, 3) for prompt in "123"])
    assert [reply.text for reply in replies] == ["a", "c", "e"]


def test_sentencepiece_keeps_its_leading_space_and_spaces_before_punctuation(tmp_path):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    pieces = ["<unk>", "</s>", "▁a", "▁go", "▁on", "▁."]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="</s>", clean_up_tokenization_spaces=True
    )
    assert tokenizer.decode([4, 5]) == "on."
    engine = engine_for(scripted_model(tmp_path, [3, 4, 5, 1], tokenizer=tokenizer))
    requests = [GenerationRequest("a", "go", 5), GenerationRequest("b", "go", 5, stop=(" on",))]
    assert [reply.text for reply in ask(engine, requests)] == [" on .", ""]


def test_a_continuation_is_greedy_only_if_every_token_is_the_likeliest(scripted):
    requests = [LikelihoodRequest(choice, "2", choice) for choice in ("A", "B", "ABC", "ABD", "BCD")]
    assert [reply.greedy for reply in ask(engine_for(scripted), requests)] == [
        True,
        False,
        True,
        False,
        False,
    ]


def test_the_checkpoints_own_sampling_defaults_are_ignored(llama, folder):
    edit_json(
        folder / "generation_config.json", do_sample=True, temperature=9.0, top_k=2, repetition_penalty=5.0
    )
    assert ask(engine_for(folder), GENERATIONS + SAMPLED) == ask(engine_for(llama), GENERATIONS + SAMPLED)


def test_a_sample_depends_on_its_seed_and_not_on_batch_order_or_shard(each_batching):
    engine = engine_for(each_batching)
    alone = {ask(engine, [request])[0] for request in SAMPLED}
    for size in (4, 5, None):
        assert set(ask(engine_for(each_batching, batchSize=size), shuffled(SAMPLED + GENERATIONS))) > alone
    reseeded = ask(engine, [replace(request, seed=request.seed + 1000) for request in SAMPLED])
    assert not alone & set(reseeded)


@pytest.mark.parametrize("settings", [{"top_k": 1}, {"top_p": 1e-9}, {"min_p": 1.0}, {"temperature": 5e-324}])
def test_sampling_from_the_likeliest_token_alone_is_greedy(llama, settings):
    requests = [replace(request, **{"temperature": 2.0, "seed": 1, **settings}) for request in GENERATIONS]
    assert [reply.text for reply in ask(engine_for(llama), requests)] == list(
        map(Oracle(llama).text, GENERATIONS)
    )


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [1, 4, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"top_k": 2}, [0, 4, 0, 3]),
        ({"top_k": 99}, [1, 4, 2, 3]),
        ({"top_p": 0.75}, [0, 4, 2, 3]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4, 0, 3]),
        ({"min_p": 0.4}, [0, 4, 2, 3]),
        ({"min_p": 0.4, "temperature": 0.5}, [0, 16, 0, 9]),
        ({"min_p": 0.0}, [1, 4, 2, 3]),
    ],
)
def test_tokens_are_drawn_in_the_proportions_that_the_settings_give(settings, weights):
    import torch

    from evalfleet_task.models.huggingface.sampling import Sampling, draw, seed_of

    seeds = [seed_of(GenerationRequest("k", "", 1, seed=0), place) for place in range(3000)]
    logits = torch.tensor([1.0, 4.0, 2.0, 3.0], device=device()).log().expand(3000, -1)
    drawn = Counter(draw(logits, Sampling(**{"temperature": 1.0, **settings}), seeds).tolist())
    assert set(drawn) == {token for token, weight in enumerate(weights) if weight}
    assert [drawn[token] / 3000 for token in range(4)] == pytest.approx(
        [w / sum(weights) for w in weights], abs=0.03
    )


@pytest.mark.parametrize("size", [1, 4, None])
def test_a_repetition_penalty_gives_the_text_of_transformers_in_any_batch(each_batching, size):
    import torch

    oracle = Oracle(each_batching)

    def expected(request):
        prompt = torch.tensor([oracle.tokenizer.encode(request.prompt)])
        options = {
            "max_new_tokens": request.max_tokens,
            "repetition_penalty": request.repetition_penalty or 1.0,
        }
        tokens = oracle.network.generate(prompt, do_sample=False, **options)[0, prompt.shape[1] :]
        return oracle.tokenizer.decode(tokens).removesuffix("</s>")

    requests = [
        GenerationRequest(f"{row} {penalty}", prompt, 16, repetition_penalty=penalty)
        for row, prompt in enumerate(PROMPTS[-4:])
        for penalty in (None, 0.7, 1.8)
    ]
    texts = [reply.text for reply in ask(engine_for(each_batching, batchSize=size), requests)]
    assert texts == list(map(expected, requests))
    assert texts[0::3] != texts[1::3] != texts[2::3] != texts[0::3]


def test_the_limits_on_sampling_leave_the_tokens_that_those_of_transformers_leave():
    import torch
    import transformers

    from evalfleet_task.models.huggingface.sampling import Sampling, draw, penalised

    logits, seen = torch.linspace(-2, 2, 16)[None], [1, 9, 14, 15]
    steps = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(3.0),
            transformers.TemperatureLogitsWarper(1.5),
            transformers.TopKLogitsWarper(12),
            transformers.TopPLogitsWarper(0.9),
            transformers.MinPLogitsWarper(0.5),
        ]
    )
    expected = steps(torch.tensor([seen]), logits).softmax(-1)[0].tolist()
    rows = penalised(logits.expand(3000, -1).to(device()), 3.0, [seen] * 3000)
    drawn = Counter(draw(rows, Sampling(1.5, 12, 0.9, 0.5), range(3000)).tolist())
    assert set(drawn) == {token for token, share in enumerate(expected) if share}
    assert [drawn[token] / 3000 for token in range(16)] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_is_loaded_when_asked_for_and_stays_close(tmp_path, dtype):
    folder = tiny_model(tmp_path)
    request = LikelihoodRequest("k", PROMPTS[0], " yes")
    engine = engine_for(folder, dtype=dtype)
    assert str(engine.network.dtype) == f"torch.{dtype}"
    assert ask(engine, [request])[0].log_likelihood == pytest.approx(
        Oracle(folder).likelihood(request), abs=0.3
    )


@pytest.mark.parametrize(
    ("prompt", "budget", "reasoning", "expected"),
    [
        ("1", 20, "Auto", ("a.b", "c", "stop")),
        ("1<think>", 20, "Auto", ("a.b", "c", "stop")),
        ("1", 4, "Auto", ("a.b", "", "length")),
        ("1", 20, "Never", (None, "<think>a", "stop")),
    ],
)
def test_no_stop_string_fires_inside_the_thinking(tmp_path, prompt, budget, reasoning, expected):
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["<think>", "</think>"])
    folder = scripted_model(tmp_path, "1<think>a.b</think>c!d</s>", tokenizer=tokenizer)
    request = GenerationRequest("k", prompt, budget, stop=(".", "!"), reasoning=reasoning)
    [reply] = ask(engine_for(folder), [request])
    assert (reply.reasoning, reply.text, reply.finish_reason) == expected
