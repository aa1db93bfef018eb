"""Pinning a hub model, through the real client and a small hub on loopback."""

import shutil
import threading
import time
from types import SimpleNamespace

import pytest

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.work import Confinement
from evalfleet_store import confinement
from evalfleet_task.models import kinds
from evalfleet_task.models.huggingface import open_engine, open_prompter
from huggingface.harness import GENERATIONS, Oracle, ask, edit_json, edit_weights, engine_for, model_at
from support.model_hub import NEW, OLD, REPO, Hub
from support.tiny_models import CHAT_TEMPLATE, tiny_adapter, tiny_model, with_own_code

pytestmark = pytest.mark.slow


@pytest.fixture
def hub(llama, tmp_path, monkeypatch):
    from huggingface_hub import constants

    server = Hub(llama)
    address = f"http://127.0.0.1:{server.server_port}"
    for name, value in {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


def pin(root, path=REPO, **settings):
    return open_prompter(model_at(path, **settings), root, None).pin


def test_planning_pins_the_commit_and_fetches_no_weights(hub, tmp_path):
    assert pin(tmp_path).identity == {
        "commit": OLD,
        "dtype": "float32",
        "chatTemplate": False,
        "addBOS": True,
    }
    assert hub.fetched == {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"}


def test_inference_on_another_machine_loads_the_pinned_commit_after_the_branch_moved(
    hub, llama, tmp_path, monkeypatch
):
    pinned = pin(tmp_path)
    hub.commits[NEW], hub.main = tiny_model(tmp_path / "new", seed=1), NEW
    assert pin(tmp_path).identity["commit"] == NEW
    assert pin(tmp_path, revision=OLD) == pinned

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    # A folder of the same name on that machine is not the model that was pinned.
    tiny_model(tmp_path / REPO, seed=2)
    assert ask(open_engine(model_at(REPO), pinned, tmp_path), GENERATIONS) == ask(
        engine_for(llama), GENERATIONS
    )


@pytest.mark.parametrize("trouble", [503, 429, "hangs up", "silent", "offline"])
def test_without_the_hub_the_cache_serves_and_what_it_lacks_is_worth_a_retry(
    hub, tmp_path, monkeypatch, trouble
):
    def cut_off(patch):
        patch.setattr(hub, "trouble", trouble)
        patch.setattr("evalfleet_task.process.hub_client.PATIENCE_SECONDS", 0.2)
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", trouble == "offline")

    pinned = pin(tmp_path)
    with monkeypatch.context() as patch:
        cut_off(patch)
        assert pin(tmp_path) == pinned
        with pytest.raises(ConnectionError, match="Hub cannot be reached"):
            pin(tmp_path, "lab/other")
        with pytest.raises(ConnectionError, match="Hub cannot be reached"):
            open_engine(model_at(REPO), pinned, tmp_path)

    expected = ask(open_engine(model_at(REPO), pinned, tmp_path), GENERATIONS)
    cut_off(monkeypatch)
    assert ask(open_engine(model_at(REPO), pinned, tmp_path), GENERATIONS) == expected


@pytest.mark.parametrize("repo_type", ["model", "dataset"])
def test_a_hub_that_falls_silent_holds_up_neither_kind_of_repository(hub, monkeypatch, repo_type):
    from evalfleet_task.datasets.files import hub as datasets
    from evalfleet_task.models.huggingface import checkpoints
    from evalfleet_task.models.huggingface import hub as models

    hub.trouble = "silent"
    monkeypatch.setattr("evalfleet_task.process.hub_client.PATIENCE_SECONDS", 0.2)
    # It has named the commit, and is silent when the revision is to be recorded.
    info = SimpleNamespace(sha=OLD, siblings=[SimpleNamespace(rfilename="config.json")])
    monkeypatch.setattr(
        f"huggingface_hub.HfApi.{repo_type}_info",
        lambda *_, timeout=None, **__: info if timeout else hub.closing.wait(30),
    )
    began = time.monotonic()
    datasets.pin(REPO, "main") if repo_type == "dataset" else models.resolve(checkpoints.MODEL, REPO, "main")
    assert time.monotonic() - began < 5


def test_a_cache_that_lacks_a_file_of_the_commit_does_not_pass_for_it(hub, tmp_path):
    pin(tmp_path)
    [file] = (tmp_path / "cache").rglob("generation_config.json")
    file.unlink()
    hub.trouble = 503
    with pytest.raises(ConnectionError, match="nor whole in the local cache"):
        pin(tmp_path)


@pytest.mark.parametrize(
    ("settings", "gated", "words"),
    [
        ({"path": "lab/absent"}, False, "no such model"),
        ({"revision": "v9"}, False, "no revision 'v9'"),
        ({}, True, "gated.*HF_TOKEN"),
    ],
)
def test_what_the_hub_refuses_is_invalid_input(hub, tmp_path, settings, gated, words):
    hub.gated = gated
    with pytest.raises(InvalidInputError, match=words):
        pin(tmp_path, **settings)


@pytest.mark.parametrize(
    "refuses", [{"/tree/": 404}, {"/tree/": 401}, {"/api/": 404}, {"/api/": 403}], ids=str
)
def test_a_mirror_that_lists_no_files_gives_the_same_model(hub, tmp_path, monkeypatch, refuses):
    folder = hub.commits[OLD] = tiny_model(tmp_path / "sharded", chat_template=CHAT_TEMPLATE)
    expected = ask(engine_for(folder), GENERATIONS)
    network = Oracle(folder).network
    network.save_pretrained(tmp_path / "shards", max_shard_size="50KB")
    (folder / "model.safetensors").unlink()
    shutil.copytree(tmp_path / "shards", folder, dirs_exist_ok=True)
    listed = pin(tmp_path)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    hub.refuses = refuses
    assert pin(tmp_path) == listed
    assert ask(open_engine(model_at(REPO), listed, tmp_path), GENERATIONS) == expected
    hub.trouble = 503
    assert pin(tmp_path) == listed


@pytest.mark.parametrize(
    ("refuses", "error", "words"),
    [
        ({"tokenizer.json": 404}, InvalidInputError, "withholds .*404 for HEAD http.*/tokenizer.json"),
        ({"/api/": 404, "chat_template": 403}, InvalidInputError, "403 for HEAD http.*/chat_template.jinja"),
        ({"/": 404}, InvalidInputError, "no such model .*404 for GET http.*/api/models/lab/tiny"),
        ({"/": 503}, ConnectionError, "503 for GET http.*/api/models/lab/tiny"),
    ],
)
def test_an_error_names_the_request_that_failed(hub, tmp_path, refuses, error, words):
    hub.refuses = refuses
    with pytest.raises(error, match=words):
        pin(tmp_path)


def test_the_dtype_of_weights_on_the_hub_is_read_from_their_header(hub, folder, tmp_path):
    edit_weights(folder, lambda weights: weights.update({name: one.half() for name, one in weights.items()}))
    edit_json(folder / "config.json", dtype=None)
    hub.commits[OLD] = folder
    assert pin(tmp_path, gpus=1).identity["dtype"] == "float16"
    assert not list(tmp_path.glob("cache/**/model.safetensors"))


def test_an_adapter_on_the_hub_is_pinned_by_its_commit_too(hub, llama, tmp_path):
    first = hub.commits[OLD] = tiny_adapter(tmp_path / "first", llama)
    settings = {"path": llama, "adapter": {"path": REPO}}
    pinned = pin(tmp_path, **settings)
    assert (pinned.identity["adapter"], hub.fetched) == ({"commit": OLD}, {"adapter_config.json"})
    hub.commits[NEW], hub.main = tiny_adapter(tmp_path / "second", llama, seed=1), NEW
    expected = ask(engine_for(llama, adapter={"path": str(first)}), GENERATIONS)
    assert ask(open_engine(model_at(**settings), pinned, tmp_path), GENERATIONS) == expected
    with pytest.raises(InvalidInputError, match=r"set huggingFace\.adapter\.revision"):
        pin(tmp_path, llama, adapter={"path": REPO, "revision": "v9"})


def test_python_files_are_fetched_only_with_consent(hub, folder, tmp_path):
    hub.commits[OLD] = with_own_code(folder, "")
    with pytest.raises(InvalidInputError, match="trustRemoteCode"):
        pin(tmp_path)
    assert not [name for name in hub.fetched if name.endswith(".py")]
    engine = open_engine(model_at(REPO, trustRemoteCode=True), pin(tmp_path, trustRemoteCode=True), tmp_path)
    assert type(engine.network).__name__ == "Network"


def test_code_from_another_repository_is_pinned_by_its_commit(hub, folder, tmp_path):
    with_own_code(folder, "")
    named = {"AutoConfig": f"{REPO}--settings.Settings", "AutoModelForCausalLM": f"{REPO}--network.Network"}
    edit_json(folder / "config.json", auto_map=named)
    hub.commits = {OLD: tmp_path / "old", NEW: tmp_path / "new"}
    for place in hub.commits.values():
        place.mkdir()
    for name in ("settings.py", "network.py"):
        (folder / name).rename(hub.commits[OLD] / name)
        (hub.commits[NEW] / name).write_text("raise ImportError('the newer commit')")
    pinned = pin(tmp_path, folder.name, trustRemoteCode=True)
    assert pinned.identity["borrowedCode"] == {REPO: OLD}
    hub.main = NEW
    assert ask(open_engine(model_at(folder.name, trustRemoteCode=True), pinned, tmp_path), GENERATIONS[:1])
    with pytest.raises(InvalidInputError, match="the newer commit"):
        pin(tmp_path, folder.name, trustRemoteCode=True)


def test_a_confined_task_uses_the_cache_but_no_link_out_of_it(hub, llama, tmp_path):
    confinement.confine(Confinement(set_by="operator", directories=[]))
    pinned = kinds.open_prompter(model_at(REPO), tmp_path, None).pin
    assert kinds.open_engine(model_at(REPO), pinned, tmp_path, 1)
    [weights] = tmp_path.glob("cache/*/snapshots/*/model.safetensors")
    weights.unlink()
    weights.symlink_to(llama / "model.safetensors")
    with pytest.raises(InvalidInputError, match="leads outside"):
        kinds.open_engine(model_at(REPO), pinned, tmp_path, 1)
    for path in ("../lab/tiny", "lab/../../tiny", "/lab/tiny"):
        with pytest.raises(InvalidInputError, match="leads outside"):
            kinds.open_prompter(model_at(path), tmp_path, None)
