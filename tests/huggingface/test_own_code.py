"""A checkpoint's files run code only with the consent of the run and of the administrator."""

import pickle

import pytest

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.work import Confinement
from evalfleet_store import confinement
from evalfleet_task.models import huggingface, kinds
from evalfleet_task.process import bounding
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
from support.tiny_models import tiny_adapter, tiny_model, with_own_code

pytestmark = pytest.mark.slow

TRUSTED = {"trustRemoteCode": True}
ASKS_FOR_CONSENT = "needs code of its own; .* set huggingFace.trustRemoteCode"


@pytest.fixture
def mark(tmp_path):
    """A file that the checkpoint's code makes when it runs."""
    return tmp_path / "ran"


@pytest.fixture
def own(folder, mark):
    return with_own_code(folder, f"open({str(mark)!r}, 'w').close()")


@pytest.fixture
def confine(tmp_path):
    yield lambda **limits: confinement.confine(
        Confinement(**{"set_by": "operator", "directories": [str(tmp_path)]} | limits)
    )
    confinement.confine(None)


@pytest.mark.parametrize("model_type", ["novel", "llama"])
def test_its_own_network_answers_as_it_does_by_itself(own, llama, model_type):
    """It ignores masks and positions, has a buffer that is not saved, and an old initialiser."""
    import torch

    edit_json(own / "config.json", model_type=model_type)
    (own / "settings.py").write_text((own / "settings.py").read_text().replace("novel", model_type))
    oracle = Oracle(llama)
    scale = torch.linspace(1, 2, len(oracle.tokenizer))
    oracle.network.lm_head.register_forward_hook(lambda _, __, logits: logits * scale)
    engine = engine_for(own, **TRUSTED)
    replies = ask(engine, LIKELIHOODS[:15])
    expected = [oracle.likelihood(request) for request in LIKELIHOODS[:15]]
    assert [reply.log_likelihood for reply in replies] == pytest.approx(expected, abs=1e-3)
    assert [reply.text for reply in ask(engine, GENERATIONS)] == list(map(oracle.text, GENERATIONS))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("self.post_init()", "self.lm_head.register_buffer('b', torch.ones(1), False); self.post_init()"),
        (
            "module.weight.data.normal_()\n",
            "module.weight.data.normal_()\n        for part in module.parameters(): part.data.normal_()\n",
        ),
    ],
)
def test_an_old_initialiser_does_not_draw_loaded_weights_anew(own, old, new):
    from safetensors.torch import load_file

    source = (own / "network.py").read_text()
    assert old in source
    (own / "network.py").write_text(source.replace(old, new))
    loaded = engine_for(own, **TRUSTED).network.state_dict()
    saved = load_file(own / "model.safetensors")
    assert [name for name, weight in saved.items() if not weight.equal(loaded[name])] == []


@pytest.mark.parametrize(
    ("name", "counts"),
    [("vocab.pkl", True), ("words.tsv", True), ("steer.pt", True), ("optimizer.pt", False)],
)
def test_the_data_that_its_code_may_read_is_part_of_the_identity(own, name, counts):
    before = prompter_for(own, **TRUSTED).pin.identity
    (own / name).write_text("data")
    assert (prompter_for(own, **TRUSTED).pin.identity != before) == counts


@pytest.mark.parametrize("model_type", ["novel", "llama"])
def test_without_the_runs_consent_nothing_is_imported(own, mark, model_type):
    edit_json(own / "config.json", model_type=model_type)
    with pytest.raises(InvalidInputError, match=ASKS_FOR_CONSENT):
        prompter_for(own)
    assert not mark.exists()


def test_a_plan_stands_in_for_neither_consent(own, confine):
    trusting, root = model_at(own.name, **TRUSTED), own.parent
    pin = kinds.open_prompter(trusting, root, None).pin
    with pytest.raises(InvalidInputError, match=ASKS_FOR_CONSENT):
        kinds.open_engine(model_at(own.name), pin, root, 1)
    confine()
    for attempt in (
        lambda: kinds.open_prompter(trusting, root, None),
        lambda: kinds.open_engine(trusting, pin, root, 1),
        lambda: huggingface.open_engine(trusting, pin, root),
    ):
        with pytest.raises(InvalidInputError, match=r"runLimits\.allowRemoteCode"):
            attempt()
    confine(may_run_remote_code=True)
    assert ask(kinds.open_engine(trusting, pin, root, 1), GENERATIONS[:1])


def test_the_code_is_part_of_the_identity_and_is_pinned(own, mark):
    pin = prompter_for(own, **TRUSTED).pin
    assert pin.identity["ownCode"] is True
    mark.unlink()
    with (own / "settings.py").open("a") as file:
        file.write("\n# edited\n")
    with pytest.raises(PermanentError, match=r"settings\.py in .* changed after the run was planned"):
        huggingface.open_engine(model_at(own.name, **TRUSTED), pin, own.parent)
    assert not mark.exists()
    assert prompter_for(own, **TRUSTED).pin.identity != pin.identity


def test_consent_that_is_not_needed_keeps_the_identity(llama):
    assert prompter_for(llama, **TRUSTED).pin.identity == prompter_for(llama).pin.identity


def test_a_tokenizer_of_its_own_is_used_with_consent_and_never_replaced(folder, mark):
    (folder / "words.py").write_text(
        f"open({str(mark)!r}, 'w').close()\n"
        "from transformers import PreTrainedTokenizerFast\n"
        "class Doubling(PreTrainedTokenizerFast):\n"
        "    def __call__(self, texts, **options):\n"
        "        return super().__call__([text * 2 for text in texts], **options)\n"
    )
    named = {"AutoTokenizer": [None, "words.Doubling"]}
    edit_json(folder / "tokenizer_config.json", tokenizer_class="Doubling", auto_map=named)
    with pytest.raises(InvalidInputError, match=f"its tokenizer {ASKS_FOR_CONSENT}"):
        prompter_for(folder)
    assert not mark.exists()
    assert prompter_for(folder, **TRUSTED).count_tokens(["xyz"]) == [7]


@pytest.mark.parametrize(
    ("code", "named", "words"),
    [
        ("import no_such_package", "network.Network", "cannot be imported .*no_such_package"),
        ("", "absent.Network", "lacks absent.py"),
        ("", "../other--network.Network", "copy the code beside the weights"),
        ("", "/models/other--network.Network", "copy the code beside the weights"),
    ],
)
def test_code_that_cannot_run_is_refused_when_planning(folder, code, named, words):
    with_own_code(folder, code)
    edit_json(
        folder / "config.json", auto_map={"AutoConfig": "settings.Settings", "AutoModelForCausalLM": named}
    )
    with pytest.raises(InvalidInputError, match=words):
        prompter_for(folder, **TRUSTED)


def test_a_network_that_looks_ahead_is_refused(own):
    source = (own / "network.py").read_text()
    (own / "network.py").write_text(source.replace("input_ids=input_ids", "input_ids=input_ids.flip(1)"))
    with pytest.raises(PermanentError, match="see later ones"):
        engine_for(own, **TRUSTED)


def test_custom_generate_is_not_imported_even_with_consent(folder, mark):
    (with_own_code(folder, "") / "custom_generate").mkdir()
    (folder / "custom_generate/generate.py").write_text(f"open({str(mark)!r}, 'w')\ndef generate(): pass")
    engine_for(folder, **TRUSTED)
    assert not mark.exists()


def test_a_part_that_is_loaded_with_no_word_on_trust_does_not_ask_the_terminal(own, llama, mark, monkeypatch):
    from transformers import AutoConfig

    monkeypatch.setattr("builtins.input", lambda _: "y")
    prompter_for(llama)
    with pytest.raises(ValueError, match="trust_remote_code"):
        AutoConfig.from_pretrained(own)
    assert not mark.exists()


@pytest.mark.parametrize("field", ["attn_implementation", "experts_implementation"])
def test_a_kernel_that_the_config_names_is_not_fetched(tmp_path, field, monkeypatch):
    from transformers import modeling_utils

    fetched = []
    monkeypatch.setattr(modeling_utils, "lazy_import_flash_attention", lambda name, **_: fetched.append(name))
    folder = tiny_model(tmp_path / "model", architecture="mixtral")
    edit_json(folder / "config.json", **{field: "kernels-community/anything"})
    assert ask(engine_for(folder), GENERATIONS[:1])
    assert fetched == []


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.filterwarnings("ignore:.*pickle protocol")
@pytest.mark.parametrize("name", ["pytorch_model.bin", "adapter_model.bin"])
def test_pickled_weights_are_read_as_tensors_alone(folder, mark, name):
    adapter = tiny_adapter(folder.parent / "adapter", folder)
    holder = adapter if name.startswith("adapter") else folder
    next(holder.glob("*.safetensors")).unlink()
    (holder / name).write_bytes(pickle.dumps(Trap(mark)))
    with pytest.raises(PermanentError):
        engine_for(folder, adapter={"path": str(adapter)}, **TRUSTED)
    assert not mark.exists()


def test_an_adapter_cannot_name_a_module_to_import(llama, tmp_path):
    from evalfleet_task.models.huggingface import adapters

    adapter = tiny_adapter(tmp_path / "adapter", llama)
    edit_json(adapter / "adapter_config.json", megatron_config={"a": 1}, megatron_core="megatron.own")
    with pytest.raises(InvalidInputError, match="made for Megatron"):
        prompter_for(llama, adapter={"path": str(adapter)})
    with pytest.raises(InvalidInputError, match="made for Megatron"):
        adapters.apply(Oracle(llama).network, adapter)


@pytest.mark.parametrize("bias", ["all", "lora_only"])
def test_an_adapter_that_lacks_a_bias_that_it_trained_is_refused(tmp_path, bias):
    base = tiny_model(tmp_path / "base", attention_bias=True)
    adapter = tiny_adapter(tmp_path / "adapter", base, bias=bias)
    assert engine_for(base, adapter={"path": str(adapter)})

    def spoil(weights):
        del weights[next(name for name in weights if name.endswith(".bias"))]

    edit_weights(adapter, spoil, "adapter_model.safetensors")
    with pytest.raises(PermanentError, match=r"trained biases, and lacks .*\.bias"):
        engine_for(base, adapter={"path": str(adapter)})


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "seconds"),
        ("{{ (messages[0].content * 2 * 10**9) | length }}", "1,024 MiB"),
    ],
)
def test_a_chat_template_neither_reaches_python_nor_runs_without_bound(folder, monkeypatch, template, words):
    monkeypatch.setattr(bounding, "TIME_LIMIT_SECONDS", 0.3)
    (folder / "chat_template.jinja").write_text(template)
    with pytest.raises(InvalidInputError, match=f"chat template refuses .*{words}"):
        prompter_for(folder).render_chat([{"role": "user", "content": "a"}])


def linked_templates(folder, outside):
    (folder.parent / "templates").mkdir()
    (folder.parent / "templates/a.jinja").symlink_to(outside / "config.json")
    (folder / "additional_chat_templates").symlink_to(folder.parent / "templates")


def listed_shards(folder, outside):
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors.index.json").write_text("{}")
    edit_json(folder / "model.safetensors.index.json", weight_map={"a": str(outside / "model.safetensors")})


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (linked_templates, "leads outside"),
        (listed_shards, "it lacks /"),
        (
            lambda at, out: edit_json(at / "tokenizer_config.json", vocab=f"{out}/config.json"),
            "leads outside",
        ),
        (lambda at, _: edit_json(at / "config.json", configuration_files=["config.4.json"]), "defers"),
    ],
)
def test_a_checkpoints_files_cannot_name_others_outside(folder, llama, confine, spoil, words):
    spoil(folder, llama)
    confine()
    with pytest.raises(InvalidInputError, match=words):
        kinds.open_prompter(model_at(folder.name), folder.parent, None)
