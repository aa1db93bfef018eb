"""The Dockerfile's images, in restricted pods with a read-only root."""

import json

# `compiled` lists the modules that had no usable byte code, which a read-only root pays for at every start.
PROBE = """
import importlib.machinery, importlib.util, json, os
compiled = []
loader, to_code = importlib.machinery.SourceFileLoader, importlib.machinery.SourceFileLoader.source_to_code
loader.source_to_code = lambda self, *a, **k: compiled.append(self.path) or to_code(self, *a, **k)
{code}
facts.update(uid=os.getuid(), compiled=compiled, readOnly=bool(os.statvfs("/").f_flag & os.ST_RDONLY))
print(json.dumps(facts))
"""


def probe(space, image, code, **options):
    log = space.run_pod(image, ["python", "-c", PROBE.format(code=code)], **options)
    return json.loads(log.splitlines()[-1])


def test_the_operator_image_has_no_torch(space, images):
    code = """
import evalfleet_api.pods, kopf, kubernetes
facts = {name: bool(importlib.util.find_spec(name)) for name in ("torch", "transformers")}
"""
    facts = probe(space, images.operator, code)
    assert facts == {"torch": False, "transformers": False, "uid": 65532, "readOnly": True, "compiled": []}


def test_the_task_image_runs_a_model_as_a_user_that_it_does_not_know(space, images):
    space.write("data/tokens.json", "[[1, 2, 3]]")
    code = """
import pathlib, torch, transformers
config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=11)
tokens = torch.tensor(json.loads(pathlib.Path("/evals/data/tokens.json").read_text()))
shape = transformers.GPT2LMHeadModel(config)(tokens).logits.shape
pathlib.Path("/evals/data/shape.json").write_text(json.dumps(shape))
pathlib.Path(os.environ["HF_HOME"]).mkdir(exist_ok=True)
facts = {}
"""
    facts = probe(space, images.task, code, uid=12345)

    assert facts == {"uid": 12345, "readOnly": True, "compiled": []}
    assert space.files("data") == ["data/shape.json", "data/tokens.json"]
    assert json.loads(space.read("data/shape.json")) == [1, 3, 11]


def test_the_commands_are_on_the_path(space, images):
    assert "operator" in space.run_pod(images.operator, ["evalfleet", "--help"])
    assert "--state-tmp-file" in space.run_pod(images.task, ["evalfleet-task", "--help"])
