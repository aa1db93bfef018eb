"""How much is fed, when replies are delivered, and what happens when a step goes wrong."""

import copy
import weakref
from dataclasses import replace

import pytest

from evalfleet_store.requests import Failure, GenerationRequest, LikelihoodRequest
from evalfleet_task.models.base import answer
from evalfleet_task.models.huggingface.sizing import Budget
from huggingface.harness import (
    GENERATIONS,
    LIKELIHOODS,
    PROMPTS,
    Oracle,
    ask,
    device,
    edit_weights,
    engine_for,
    shuffled,
    watch_inputs,
)
from support.tiny_models import tiny_model, tiny_tokenizer

pytestmark = pytest.mark.slow

SAMPLED = [replace(request, key=f"s{request.key}", temperature=1.0, seed=7) for request in GENERATIONS]


def distinct_prefixes(sequences):
    return len({tuple(tokens[: end + 1]) for tokens in sequences for end in range(len(tokens))})


def assert_same(replies, expected):
    for reply, wanted in zip(replies, expected, strict=True):
        if hasattr(wanted, "log_likelihood"):
            wanted = replace(wanted, log_likelihood=pytest.approx(wanted.log_likelihood, abs=1e-4))
        assert reply == wanted


def run_out_of_memory(engine, when):
    """Fail the passes that `when` picks by their tokens, at the head, when the cache is already written."""
    import torch

    inputs, failures = watch_inputs(engine), []

    def fail(*_):
        if when([token for row in inputs[-1] for token in row], len(inputs)):
            failures.append(inputs[-1])
            raise torch.OutOfMemoryError("CUDA out of memory")

    engine.network.get_output_embeddings().register_forward_pre_hook(fail)
    return failures


def test_shots_and_questions_are_fed_once_for_all_their_choices(llama):
    engine = engine_for(llama)
    inputs = watch_inputs(engine)
    ask(engine, shuffled(LIKELIHOODS))
    encode = tiny_tokenizer().encode
    least = distinct_prefixes(encode(request.context + request.continuation)[:-1] for request in LIKELIHOODS)
    assert engine.tokens_fed == sum(len(tokens) for [tokens] in inputs) == least


def test_repeats_share_their_prompt(llama):
    engine = engine_for(llama)
    requests = [GenerationRequest(f"{p}{n}", p, 5, 1.0, seed=n) for p in PROMPTS for n in range(3)]
    generated = sum(reply.output_tokens - 1 for reply in ask(engine, requests))
    assert engine.tokens_fed == distinct_prefixes(map(tiny_tokenizer().encode, PROMPTS)) + generated


def test_choices_of_one_token_are_read_from_one_row_of_logits(each_batching):
    engine, shapes = engine_for(each_batching, batchSize=1), []
    engine.network.register_forward_hook(lambda _, args, output: shapes.append(output.logits.shape[:2]))
    ask(engine, [LikelihoodRequest(letter, "Answer:", f" {letter}") for letter in "ABCD"])
    assert shapes == [(1, 1)]
    assert engine.tokens_fed == len("Answer:") + 1


def test_batch_size_bounds_each_delivery_and_each_comes_before_the_next_pass(each_batching):
    engine = engine_for(each_batching, batchSize=4)
    inputs, deliveries = watch_inputs(engine), []
    requests = [LikelihoodRequest(str(row), f"Row {row}", " A") for row in range(10)]
    answer(engine, requests, lambda replies: deliveries.append((len(inputs), len(replies))))
    assert deliveries == [(1, 4), (2, 4), (3, 2)]


@pytest.mark.parametrize("budget", [Budget(64, 7, 4096), Budget(64, 512, 60), Budget(3, 20, 100)])
def test_answers_do_not_depend_on_the_token_budget(each_batching, budget, monkeypatch):
    engine, requests = engine_for(each_batching), LIKELIHOODS + GENERATIONS + SAMPLED
    expected = ask(engine, requests)
    engine.budget = budget
    monkeypatch.setattr("evalfleet_task.models.huggingface.engine.REQUESTS_AT_ONCE", 13)
    assert_same(ask(engine, requests), expected)


def test_no_requests_need_no_delivery(llama):
    answer(engine_for(llama), [], pytest.fail)


@pytest.mark.parametrize(
    "when",
    [lambda tokens, _: len(tokens) > 100, lambda _, passes: passes == 3],
    ids=["large passes", "midway"],
)
def test_running_out_of_memory_changes_no_answer(each_batching, when):
    engine, requests = engine_for(each_batching), GENERATIONS + SAMPLED + LIKELIHOODS
    expected = ask(engine, requests)
    failures = run_out_of_memory(engine, when)
    assert_same(ask(engine, requests), expected)
    assert failures


def test_a_request_that_never_fits_in_memory_fails_alone(each_batching):
    engine = engine_for(each_batching)
    expected = ask(engine, GENERATIONS)
    [marker] = tiny_tokenizer(adds=[]).encode("~")
    run_out_of_memory(engine, lambda tokens, _: tokens.count(marker) > 5)
    failed, *others = ask(engine, [GenerationRequest("huge", "~" * 50, 3), *GENERATIONS])
    assert (failed.kind, others) == ("error", expected)
    assert "out of memory" in failed.message


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
@pytest.mark.parametrize("value", ["nan", "inf"])
def test_a_row_that_is_not_finite_is_an_error_and_spoils_no_other(tmp_path, architecture, value):
    folder = tiny_model(tmp_path, architecture=architecture)
    expected = ask(engine_for(folder), LIKELIHOODS + GENERATIONS)
    [marker] = tiny_tokenizer(adds=[]).encode("\x07")
    edit_weights(folder, lambda weights: weights["model.embed_tokens.weight"][marker].fill_(float(value)))
    bad = [LikelihoodRequest("l", f"{PROMPTS[2]}\x07", " A"), GenerationRequest("g", f"{PROMPTS[0]}\x07", 4)]

    replies = ask(engine_for(folder), bad + LIKELIHOODS + GENERATIONS)
    for reply in replies[:2]:
        assert (type(reply), reply.kind) == (Failure, "error")
        assert "another dtype" in reply.message
    assert_same(replies[2:], expected)


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't allocate memory"), SystemExit(143)])
def test_an_exception_from_deliver_passes_through_and_leaves_the_engine_usable(llama, error):
    def deliver(_):
        raise error

    engine = engine_for(llama)
    with pytest.raises(type(error)) as raised:
        answer(engine, GENERATIONS, deliver)
    assert raised.value is error
    assert [reply.text for reply in ask(engine, GENERATIONS)] == list(map(Oracle(llama).text, GENERATIONS))


@pytest.mark.parametrize("error", [KeyboardInterrupt(), RuntimeError("device lost")])
def test_a_signal_or_a_fault_in_the_forward_pass_passes_through(llama, error):
    def interrupt(*_):
        raise error

    engine = engine_for(llama)
    engine.network.register_forward_hook(interrupt)
    with pytest.raises(type(error)) as raised:
        answer(engine, GENERATIONS, pytest.fail)
    assert raised.value is error


def test_running_out_of_memory_keeps_what_was_generated(llama):
    engine, requests = engine_for(llama), [replace(request, max_tokens=30) for request in SAMPLED[:2]]
    passes = watch_inputs(engine)
    expected, healthy = ask(engine, requests), len(passes)
    assert run_out_of_memory(engine, lambda _, number: number == 25) == []
    assert ask(engine, requests) == expected
    assert len(passes) == 2 * healthy + 1


def test_rows_that_are_put_back_when_the_cache_fills_give_the_same_answers(tmp_path):
    engine = engine_for(tiny_model(tmp_path))
    # The short ones come first, and so teach it to expect too little of the others.
    short = [GenerationRequest(f"short{row}", f"A{row}", 2) for row in range(40)]
    requests = short + [GenerationRequest(str(row), f"B{row}", 40, 1.0, seed=row) for row in range(12)]
    expected, least = ask(engine, requests), engine.tokens_fed
    engine.budget = Budget(rows=64, fed=64, held=120)
    assert ask(engine, requests) == expected
    assert engine.tokens_fed > 2 * least + 20


def test_a_model_whose_layers_are_on_several_devices_gives_the_same_answers(llama):
    """With a GPU, one layer runs there and one on the CPU. Without, only accelerate's hooks are in play."""
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module

    engine, requests = engine_for(llama), LIKELIHOODS + GENERATIONS
    expected = ask(engine, requests)
    first, second = engine.network.model.layers
    add_hook_to_module(first, AlignDevicesHook("cpu", place_submodules=True))
    add_hook_to_module(second, AlignDevicesHook(device(), place_submodules=True))
    assert_same(ask(engine, requests), expected)


def test_requests_that_never_fit_do_not_leave_the_others_with_a_small_budget(each_batching):
    engine, delivered = engine_for(each_batching), []
    [marker] = tiny_tokenizer(adds=[]).encode("!")
    run_out_of_memory(engine, lambda tokens, _: tokens.count(marker) > 5)
    huge = [GenerationRequest(f"huge{n}", "!" * (400 + n), 3) for n in range(2)]
    others = [LikelihoodRequest(str(row), f"{row} is a row of some length", " A") for row in range(100, 160)]
    answer(engine, huge + others, lambda replies: delivered.append(len(replies)))
    assert sum(delivered) == 62
    assert max(delivered) > 10


def test_the_logits_of_a_long_continuation_are_let_go_pass_by_pass(llama):
    engine, tables, alive = engine_for(llama), [], []

    def watch(_, args, output):
        alive.append(sum(table() is not None for table in tables))
        tables.append(weakref.ref(output.logits.untyped_storage()))

    engine.network.register_forward_hook(watch)
    engine.budget = Budget(64, 64, 4096)
    request = LikelihoodRequest("k", "x", "0123456789" * 30)
    [reply] = ask(engine, [request])
    assert reply.log_likelihood == pytest.approx(Oracle(llama).likelihood(request), rel=1e-5)
    assert alive == [0] * 5


def test_a_layer_that_attends_in_its_own_way_is_an_error_and_no_answer(llama):
    engine = engine_for(llama)
    layer = engine.network.model.layers[1].self_attn
    layer.config = copy.copy(layer.config)
    layer.config._attn_implementation = "sdpa"
    with pytest.raises(RuntimeError, match="1 of the model's 2 layers"):
        answer(engine, LIKELIHOODS, pytest.fail)


@pytest.mark.parametrize("words", ["Allocation on device", "HIP out of memory"])
def test_running_out_of_memory_while_loading_is_worth_a_retry(llama, monkeypatch, words):
    import torch

    def fail(*_, **__):
        raise torch.OutOfMemoryError(words)

    monkeypatch.setattr("transformers.AutoModelForCausalLM.from_pretrained", fail)
    with pytest.raises(torch.OutOfMemoryError):
        engine_for(llama)
