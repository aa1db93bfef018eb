"""A PEFT adapter gives what peft's own forward pass gives, and is part of the model's identity."""

import pytest

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_store.requests import LikelihoodRequest
from evalfleet_task.models.huggingface import open_engine
from huggingface.harness import (
    GENERATIONS,
    LIKELIHOODS,
    Oracle,
    ask,
    edit_json,
    edit_weights,
    engine_for,
    model_at,
    prompter_for,
)
from support.tiny_models import CHAT_TEMPLATE, tiny_adapter, tiny_model, tiny_tokenizer

pytestmark = pytest.mark.slow

WEIGHTS = "adapter_model.safetensors"
CASES = [
    ("llama", "LORA", {"lora_dropout": 0.5}),
    ("llama", "LORA", {"use_dora": True, "use_rslora": True, "modules_to_save": ["lm_head"]}),
    ("llama", "LORA", {"layer_replication": [(0, 2), (1, 2)]}),
    ("llama", "LORA", {"modules_to_save": ["self_attn"], "target_modules": ["up_proj"]}),
    (
        "gpt2",
        "LORA",
        {"bias": "all", "modules_to_save": ["ln_f"], "target_modules": ["c_attn"], "fan_in_fan_out": True},
    ),
    ("llama", "IA3", {"feedforward_modules": []}),
    ("llama", "LOHA", {}),
    ("llama", "LOKR", {}),
    ("gemma2", "LORA", {}),
]


@pytest.fixture
def adapter(llama, tmp_path):
    return tiny_adapter(tmp_path / "adapter", llama)


def over(adapter):
    return {"adapter": {"path": str(adapter)}}


@pytest.mark.parametrize(("architecture", "method", "config"), CASES)
def test_answers_equal_those_of_peft(tmp_path, architecture, method, config):
    from peft import PeftModel

    base = tiny_model(tmp_path / "base", architecture=architecture)
    adapter = tiny_adapter(tmp_path / "adapter", base, method, **config)
    oracle, likelihoods, generations = Oracle(base), LIKELIHOODS[:10], GENERATIONS[:3]
    without = [oracle.likelihood(request) for request in likelihoods]
    oracle.network = PeftModel.from_pretrained(oracle.network, adapter).requires_grad_(False)
    expected = [oracle.likelihood(request) for request in likelihoods]
    assert expected != pytest.approx(without, abs=0.05), "the adapter must matter, or the test shows nothing"

    engine = engine_for(base, **over(adapter))
    assert [reply.log_likelihood for reply in ask(engine, likelihoods)] == pytest.approx(expected, abs=1e-4)
    assert [reply.text for reply in ask(engine, generations)] == list(map(oracle.text, generations))


def test_pickled_weights_give_the_same_answers(llama, adapter):
    import torch
    from safetensors.torch import load_file

    expected = ask(engine_for(llama, **over(adapter)), GENERATIONS[:3])
    torch.save(load_file(adapter / WEIGHTS), adapter / "adapter_model.bin")
    (adapter / WEIGHTS).unlink()
    assert ask(engine_for(llama, **over(adapter)), GENERATIONS[:3]) == expected


def test_every_method_that_is_allowed_is_tested():
    from evalfleet_task.models.huggingface import adapters

    assert {method for _, method, _ in CASES} == set(adapters.METHODS)


def test_identity_follows_the_adapters_content_and_not_its_place(llama, adapter, tmp_path):
    first = prompter_for(llama, **over(adapter)).pin.identity
    assert first != prompter_for(llama).pin.identity
    moved = adapter.rename(tmp_path / "moved")
    (moved / "optimizer.pt").write_text("left by the trainer")
    assert prompter_for(llama, **over(moved)).pin.identity == first
    edit_json(moved / "adapter_config.json", lora_alpha=99)
    assert prompter_for(llama, **over(moved)).pin.identity != first
    assert prompter_for(llama, **over(tiny_adapter(adapter, llama, seed=1))).pin.identity != first


def test_an_adapter_that_changed_after_planning_is_not_loaded(llama, adapter):
    pin = prompter_for(llama, **over(adapter)).pin
    tiny_adapter(adapter, llama, seed=1)
    with pytest.raises(PermanentError, match="changed after the run was planned"):
        open_engine(model_at(llama.name, **over(adapter)), pin, llama.parent)


def test_the_adapters_own_tokenizer_is_used_in_planning_and_in_inference(llama, adapter):
    assert not prompter_for(llama, **over(adapter)).chats
    [before] = ask(engine_for(llama, **over(adapter)), GENERATIONS[:1])
    tokenizer = tiny_tokenizer(chat_template=CHAT_TEMPLATE)
    tokenizer.eos_token = tokenizer.tokenize(before.text)[0]
    tokenizer.save_pretrained(adapter)
    assert prompter_for(llama, **over(adapter)).chats
    [reply] = ask(engine_for(llama, **over(adapter)), GENERATIONS[:1])
    assert (reply.text, reply.finish_reason) == ("", "stop")


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("saved", [None, ["embed_tokens", "lm_head"]])
def test_an_adapter_that_was_trained_with_an_added_token_enlarges_the_model(tmp_path, tied, saved):
    from peft import LoraConfig, get_peft_model

    base, adapter = tiny_model(tmp_path / "base", tie_word_embeddings=tied), tmp_path / "adapter"
    oracle = Oracle(base)
    oracle.tokenizer.add_tokens(["<new>"])
    oracle.network.resize_token_embeddings(len(oracle.tokenizer), mean_resizing=False)
    config = LoraConfig(target_modules=["q_proj"], init_lora_weights=False, modules_to_save=saved)
    oracle.network = get_peft_model(oracle.network, config)
    for weight in oracle.network.parameters():
        weight.data *= 1 + weight.requires_grad
    oracle.network.requires_grad_(False).save_pretrained(adapter)
    oracle.tokenizer.save_pretrained(adapter)
    request = LikelihoodRequest("k", "a<new>b", "<new>")
    [reply] = ask(engine_for(base, **over(adapter)), [request])
    assert reply.log_likelihood == pytest.approx(oracle.likelihood(request), abs=1e-4)


def configured(**fields):
    return lambda folder: edit_json(folder / "adapter_config.json", **fields)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (configured(peft_type="PREFIX_TUNING"), "peft_type is PREFIX_TUNING"),
        (configured(alora_invocation_tokens=[5]), "activated LoRA"),
        (configured(task_type="SEQ_CLS"), "trained for SEQ_CLS"),
        (configured(init_lora_weights="pissa_niter_4"), "merge it"),
        (lambda folder: (folder / WEIGHTS).unlink(), "no weights"),
        (lambda folder: (folder / "adapter_config.json").unlink(), "no adapter_config.json"),
        (lambda folder: (folder / "chat_template.jinja").write_text("x"), "no vocabulary"),
        (lambda folder: folder.rename(folder.with_name("gone")), "check huggingFace.adapter.path"),
    ],
)
def test_an_adapter_that_cannot_be_evaluated_is_refused_when_planning(llama, adapter, spoil, words):
    spoil(adapter)
    with pytest.raises(InvalidInputError, match=f"^{adapter}: .*{words}"):
        prompter_for(llama, **over(adapter))


def renamed(weights):
    for name in list(weights):
        weights[name.replace("model.layers", "model.text.layers")] = weights.pop(name)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda folder, _: edit_weights(folder, lambda weights: weights.popitem(), WEIGHTS),
        lambda folder, _: edit_weights(folder, renamed, WEIGHTS),
        lambda folder, _: (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes()[:-9]),
        lambda folder, other: tiny_adapter(folder, tiny_model(other, num_hidden_layers=3)),
        lambda folder, other: tiny_adapter(folder, tiny_model(other, hidden_size=64)),
    ],
    ids=["missing", "renamed", "truncated", "deeper", "wider"],
)
def test_an_adapter_that_would_not_apply_whole_is_refused(llama, adapter, tmp_path, spoil):
    spoil(adapter, tmp_path / "other")
    with pytest.raises(PermanentError, match=f"^{adapter}: it is damaged, or does not fit"):
        engine_for(llama, **over(adapter))
