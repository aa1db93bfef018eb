"""Pinning and loading a model from a folder."""

import hashlib
import os
import shutil
import subprocess
import sys
import threading
import time

import pytest

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_store.keys import Pin
from evalfleet_store.storage import FileStorage
from evalfleet_task.models.huggingface import open_engine, open_prompter
from huggingface.harness import (
    GENERATIONS,
    Oracle,
    ask,
    edit_json,
    edit_weights,
    engine_for,
    model_at,
    prompter_for,
)
from support.tiny_models import CHAT_TEMPLATE, tiny_model

pytestmark = pytest.mark.slow


def identity(folder, **settings):
    return prompter_for(folder, **settings).pin.identity


def change_a_weight(folder):
    """In place, keeping the file's size and mtime."""
    file = folder / "model.safetensors"
    before = file.stat()
    edit_weights(folder, lambda weights: weights["lm_head.weight"].neg_())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size


def shard(folder):
    network = Oracle(folder).network
    (folder / "model.safetensors").unlink()
    network.save_pretrained(folder, max_shard_size="50KB")
    return sorted(folder.glob("model-*.safetensors"))


@pytest.fixture
def hashed(monkeypatch):
    """The names of the files that were read for their hash. The clock says that all are old."""
    names, digest, now = [], hashlib.file_digest, time.time

    def recording(file, algorithm):
        names.append(file.name.rpartition("/")[2])
        return digest(file, algorithm)

    monkeypatch.setattr(hashlib, "file_digest", recording)
    monkeypatch.setattr(time, "time", lambda: now() + 60)
    return names


def test_identity_ignores_place_name_batch_size_and_files_that_decide_nothing(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "elsewhere")
    for name in ("README.md", "optimizer.pt", "trainer_state.json", ".git/HEAD", "checkpoint-5/config.json"):
        (copy / name).parent.mkdir(exist_ok=True)
        (copy / name).write_text("noise")
    assert identity(copy, name="other", batchSize=3) == identity(folder)
    assert set(identity(folder)) == {"content", "dtype", "chatTemplate", "addBOS"}


@pytest.mark.parametrize(
    "name",
    [
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "chat_template.jinja",
    ],
)
def test_identity_follows_every_file_that_can_change_an_answer(tmp_path, name):
    folder = tiny_model(tmp_path, chat_template=CHAT_TEMPLATE)
    before = identity(folder)
    (folder / name).write_text((folder / name).read_text() + " ")
    assert identity(folder) != before


@pytest.mark.parametrize(
    ("saved", "settings", "dtype"),
    [
        ("bfloat16", {}, "float32"),
        ("bfloat16", {"gpus": 1}, "bfloat16"),
        (None, {"gpus": 1}, "float32"),
        ("bfloat16", {"gpus": 1, "dtype": "float16"}, "float16"),
    ],
)
def test_the_dtype_is_resolved_when_planning_and_loaded_as_pinned(folder, saved, settings, dtype):
    edit_json(folder / "config.json", dtype=saved)
    assert identity(folder, **settings)["dtype"] == dtype
    assert str(engine_for(folder, device="CPU", **settings).network.dtype) == f"torch.{dtype}"


def test_the_memo_spares_unchanged_files_but_not_one_whose_size_and_mtime_were_kept(folder, tmp_path, hashed):
    def pin():
        hashed.clear()
        return open_prompter(model_at("model"), tmp_path, FileStorage(tmp_path / "memo")).pin

    first = pin()
    assert (pin(), hashed) == (first, [])
    change_a_weight(folder)
    assert pin().identity != first.identity
    assert hashed == ["model.safetensors"]


def test_the_stamp_of_a_file_that_was_only_just_written_is_not_trusted(folder, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: (folder / "model.safetensors").stat().st_ctime)
    assert "stamp" not in prompter_for(folder).pin.source["folderFiles"]["model.safetensors"]


def test_a_damaged_or_unwritable_memo_does_not_fail_the_plan(folder, tmp_path):
    open_prompter(model_at("model"), tmp_path, FileStorage(tmp_path / "memo"))
    for entry in (tmp_path / "memo").rglob("*.json"):
        entry.write_text('{"sha2')
    for memo in (tmp_path / "memo", folder / "config.json"):
        assert open_prompter(model_at("model"), tmp_path, FileStorage(memo)).pin.identity == identity(folder)


def test_loading_hashes_nothing_that_is_unchanged(folder, tmp_path, hashed):
    pin = prompter_for(folder).pin
    hashed.clear()
    open_engine(model_at("model"), pin, tmp_path)
    assert hashed == []


def test_a_sharded_model_loads_from_another_root_through_a_stored_pin(folder, tmp_path):
    expected = ask(engine_for(folder), GENERATIONS)
    assert len(shard(folder)) > 1
    stored = prompter_for(folder).pin.model_dump_json()
    assert str(tmp_path) not in stored
    shutil.copytree(folder, tmp_path / "far" / "model")
    shutil.rmtree(folder)
    engine = open_engine(model_at("model"), Pin.model_validate_json(stored), tmp_path / "far")
    assert ask(engine, GENERATIONS) == expected


@pytest.mark.parametrize(
    "change",
    [
        change_a_weight,
        lambda folder: (folder / "generation_config.json").unlink(),
        lambda folder: (folder / "model.safetensors").unlink(),
        lambda folder: (folder / "added_tokens.json").write_text("{}"),
        shutil.rmtree,
    ],
)
def test_a_folder_that_changed_after_planning_is_not_loaded(folder, tmp_path, hashed, change):
    pin = prompter_for(folder).pin
    change(folder)
    with pytest.raises(PermanentError, match="run again"):
        open_engine(model_at("model"), pin, tmp_path)


def test_a_file_that_is_written_while_it_is_pinned_gives_no_pin(folder, monkeypatch):
    digest, turn = hashlib.file_digest, threading.Lock()

    def disturbed(*arguments):
        with turn:
            edit_json(folder / "config.json", rms_norm_eps=0.5)
        return digest(*arguments)

    monkeypatch.setattr(hashlib, "file_digest", disturbed)
    with pytest.raises(RuntimeError, match="changed while it was read"):
        prompter_for(folder)


def test_weights_that_are_overwritten_after_loading_change_no_answer(folder):
    engine = engine_for(folder)
    expected = ask(engine, GENERATIONS)
    change_a_weight(folder)
    assert ask(engine, GENERATIONS) == expected


def configured(**fields):
    return lambda folder: edit_json(folder / "config.json", **fields)


def written(name, text):
    return lambda folder: (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no weights"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer"),
        (lambda folder: shard(folder)[0].unlink(), "lacks model-00001"),
        (written("config.json", "{"), "config.json is not valid JSON"),
        (written("generation_config.json", "{"), "generation_config.json is not valid JSON"),
        (written("tokenizer.json", "{}"), "tokenizer cannot be loaded"),
        (written("adapter_config.json", "{}"), "PEFT adapter"),
        (configured(model_type="novel"), "upgrade transformers"),
        (configured(model_type="novel", auto_map={"AutoConfig": "own.Config"}), "code of its own"),
        (configured(model_type="t5", architectures=None), "not a causal"),
        (configured(model_type="bert", architectures=None), "not a causal"),
        (configured(model_type="bart", architectures=None), "not a causal"),
        (configured(architectures=["LlamaForSequenceClassification"]), "not a causal"),
        (configured(is_causal=False), "not a causal"),
    ],
)
def test_a_folder_that_cannot_be_evaluated_is_refused_when_planning(folder, spoil, words):
    spoil(folder)
    # The folder comes first. Planning puts the model's name before that.
    with pytest.raises(InvalidInputError, match=rf"(?s)^{folder.name}: .*{words}"):
        prompter_for(folder)


def test_code_in_a_checkpoint_is_never_run(folder):
    (folder / "own.py").write_text("raise SystemExit('the checkpoint ran its code')")
    edit_json(folder / "config.json", auto_map={"AutoConfig": "own.C", "AutoModelForCausalLM": "own.M"})
    edit_json(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": ["own.T", "own.T"]})
    assert type(engine_for(folder).network).__name__ == "LlamaForCausalLM"


def test_a_folder_does_not_pass_for_a_revision(llama):
    with pytest.raises(InvalidInputError, match=r"no revision 'step-100'; remove huggingFace\.revision"):
        prompter_for(llama, revision="step-100")


def test_a_template_that_is_demanded_but_absent_is_refused(llama):
    with pytest.raises(InvalidInputError, match="has no template"):
        prompter_for(llama, chatTemplate="Always")


@pytest.mark.parametrize("path", ["./absent", "/absent/model", "models/not/there", "model/config.json"])
def test_a_path_that_is_no_folder_and_no_hub_id_is_refused(folder, tmp_path, path):
    with pytest.raises(InvalidInputError, match=r"check huggingFace\.path"):
        open_prompter(model_at(path), tmp_path, None)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            lambda folder: edit_weights(folder, lambda weights: weights.pop("lm_head.weight")),
            "lm_head.weight",
        ),
        (configured(intermediate_size=48), "another shape"),
        (configured(num_hidden_layers=3), "would be random"),
        (lambda folder: os.truncate(folder / "model.safetensors", 9000), "may be corrupt"),
        (written("model.safetensors", "version https://git-lfs"), "may be corrupt"),
    ],
)
def test_weights_that_are_missing_or_corrupt_never_give_an_engine(folder, tmp_path, spoil, words):
    spoil(folder)
    pin = prompter_for(folder).pin
    with pytest.raises(PermanentError, match=words):
        open_engine(model_at("model"), pin, tmp_path)


def test_a_pytorch_checkpoint_loads_unless_it_is_cut_short(folder):
    import torch

    expected = ask(engine_for(folder), GENERATIONS)
    torch.save(Oracle(folder).network.state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert ask(engine_for(folder), GENERATIONS) == expected
    os.truncate(folder / "pytorch_model.bin", 9000)
    with pytest.raises(PermanentError, match="may be corrupt"):
        engine_for(folder)


@pytest.mark.parametrize(
    ("seen", "cuda", "words"),
    [
        (0, None, "sees none.*CPU only"),
        (0, "13.0", "sees none.*driver 580"),
        (1, "13.0", "sees 1.*lower gpus"),
    ],
)
def test_gpus_that_are_booked_and_not_there_fail_the_task(llama, monkeypatch, seen, cuda, words):
    pin = prompter_for(llama, gpus=2).pin
    monkeypatch.setattr("torch.cuda.is_available", lambda: bool(seen))
    monkeypatch.setattr("torch.cuda.device_count", lambda: seen)
    monkeypatch.setattr("torch.version.cuda", cuda)
    with pytest.raises(PermanentError, match=f"asks for 2 GPUs.*{words}.*device to CPU"):
        open_engine(model_at(llama, gpus=2), pin, llama.parent)


def test_the_cpu_serves_on_request_with_the_same_keys_and_nothing_is_printed(llama, capfd):
    assert identity(llama, gpus=2, device="CPU") == identity(llama, gpus=2)
    capfd.readouterr()
    engine = engine_for(llama, gpus=2, device="CPU")
    assert engine.network.device.type == "cpu"
    texts = [reply.text for reply in ask(engine, GENERATIONS)]
    assert capfd.readouterr() == ("", "")
    assert texts == list(map(Oracle(llama).text, GENERATIONS))


def test_torch_is_not_imported_until_needed_and_its_absence_names_the_extra():
    script = """
import sys
from evalfleet_task.models import huggingface
assert not {"torch", "transformers", "huggingface_hub"} & set(sys.modules)
sys.modules["torch"] = None
huggingface.open_prompter(None, None, None)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "PermanentError: a huggingFace model needs torch" in done.stderr
    assert "pip install 'evalfleet[task]'" in done.stderr
