"""Decisions about a local model that depend on the run and its experiment, not on its own settings."""

from collections.abc import Iterable

from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.models import Model
from evalfleet_api.pods import PodSettings, layer_pods
from evalfleet_api.stages import Runner
from evalfleet_store.keys import Pin
from evalfleet_store.plans import Plan

# The scheduler settings that can give a job different packages.
_SOFTWARE = ("pythonEnvPath", "condaEnvName", "bashrcPath", "image", "workerImage", "volcanoConfigPath")


def loads_here(spec: EvalRunSpec, model: Model) -> bool:
    """Whether the model will be asked, by tasks that have the same packages as Plan."""
    is_asked = any(other.name == model.name for other in spec.models_to_ask)
    return is_asked and _software(spec.eval_runner, None) == _software(spec.infer_runner, model.pod)


def as_begun(model: Model, pin: Pin, earlier: Iterable[Plan]) -> Model | None:
    """The model in float32, if that is what `dtype: auto` gave for these weights in an earlier plan.

    The stored answers were computed in float32, and would otherwise all be asked again.
    """
    if model.hugging_face is None or not _follows_weights(model) or pin.identity["dtype"] == "float32":
        return None
    wide = pin.identity | {"dtype": "float32"}
    planned = ((plan.spec.model(name), one.pin) for plan in earlier for name, one in plan.models.items())
    if not any(_follows_weights(other) and theirs.identity == wide for other, theirs in planned):
        return None
    settings = model.hugging_face.model_copy(update={"dtype": "float32"})
    return model.model_copy(update={"hugging_face": settings})


def _follows_weights(model: Model) -> bool:
    return model.gpus > 0 and model.hugging_face is not None and model.hugging_face.dtype == "auto"


def _software(runner: Runner, own: PodSettings | None) -> list[object]:
    if runner.type in (None, "Kubernetes"):
        pod = layer_pods(runner.pod, own)
        paths = [variable for variable in pod.env or () if variable.get("name") == "PYTHONPATH"]
        found = [pod.image, paths]
    else:
        block = runner.of(runner.type).dump()
        found = [runner.bridge, *map(block.get, _SOFTWARE)]
    return list(filter(None, found))
