"""PEFT adapters: checking that one can be evaluated, and applying it to its base model."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_task.models.huggingface import checkpoints, faults, weights
from evalfleet_task.process import extra

if TYPE_CHECKING:
    from transformers import PreTrainedModel

log = logging.getLogger(__name__)

# These methods change only layers. Others add tokens or depend on positions, which batching would break.
METHODS = ("LORA", "IA3", "LOHA", "LOKR")
# Other initialisations alter the base model using data or randomness, which loading cannot repeat.
_REPEATABLE_STARTS = ("gaussian", "eva", "olora", "pissa", "orthogonal", "mica", "nora")
# peft saves resized embeddings and the biases of fully trained modules under two names, and then cannot load
# one of the two.
_DUPLICATES = {r"\.modules_to_save\.weight$": ".weight", r"\.modules_to_save\.bias$": ".bias"}
_MERGE = "merge it into its base model, and name the result in huggingFace.path"


def check(folder: Path, base_id: str | None) -> None:
    config = checkpoints.read_json(folder / checkpoints.ADAPTER.config)
    if (method := config.get("peft_type")) not in METHODS:
        raise InvalidInputError(
            f"its peft_type is {method}, and only {', '.join(METHODS)} can be evaluated here; "
            "serve it, and name the server under openAI"
        )
    if config.get("alora_invocation_tokens"):
        raise InvalidInputError("it is an activated LoRA; serve it, and name the server under openAI")
    if config.get("megatron_config"):
        # peft would import the module that megatron_core names.
        raise InvalidInputError(f"it was made for Megatron, whose layers are not used here; {_MERGE}")
    if (task := config.get("task_type")) not in (None, "CAUSAL_LM"):
        raise InvalidInputError(f"it was trained for {task}; name an adapter for CAUSAL_LM")
    start = config.get("init_lora_weights")
    if isinstance(start, str) and start.lower() not in _REPEATABLE_STARTS:
        raise InvalidInputError(f"its training began in a way that loading cannot repeat ({start}); {_MERGE}")
    trained_on = config.get("base_model_name_or_path")
    if (
        base_id
        and isinstance(trained_on, str)
        and Path(trained_on).name.lower() != Path(base_id).name.lower()
    ):
        log.warning("The adapter was trained on %s, and is laid over %s", trained_on, base_id)


def apply(network: "PreTrainedModel", folder: Path) -> None:
    """Applies the adapter in place, unmerged, since half precision would round small changes away."""
    check(folder, None)
    try:
        from peft import PeftModel, get_peft_model_state_dict
    except ImportError as error:
        raise PermanentError(
            f"an adapter needs peft, which the `task` extra installs: {extra.how_to_install()} ({error})"
        ) from error
    if any(weight.is_meta for weight in network.parameters()):
        raise PermanentError("the model does not fit its GPUs, and an adapter needs it to; raise `gpus`")
    try:
        (name,) = checkpoints.ADAPTER.weight_files(folder, checkpoints.list_files(folder))
        saved = weights.tensors([folder / name])
        _fit_vocabulary(network, saved)
        # By default, missing or unexpected weights cause only a warning.
        adapted = PeftModel.from_pretrained(
            network, folder, torch_device="cpu", strict_adapter_check="error", key_mapping=_DUPLICATES
        )
        _require_biases(get_peft_model_state_dict(adapted, save_embedding_layers=False), saved)
    except Exception as error:
        if faults.is_transient(error):
            raise
        raise PermanentError(
            f"it is damaged, or does not fit the model; check huggingFace.path, or {_MERGE}: "
            f"{str(error)[:600]}"
        ) from error


def _require_biases(trained: Iterable[str], saved: Iterable[str]) -> None:
    """Trained biases belong to the base model, so peft does not notice if they are missing."""

    def biases(names: Iterable[str]) -> set[str]:
        return {name.replace(".base_layer.", ".") for name in names if name.endswith("bias")}

    if absent := sorted(biases(trained) - biases(saved)):
        raise ValueError(f"it trained biases, and lacks {absent[0]}")


def _fit_vocabulary(network: "PreTrainedModel", tensors: Mapping[str, weights.Tensor]) -> None:
    """Resizes the embeddings for tokens added in training, but only if the adapter has all the new rows."""
    ends = (network.get_input_embeddings(), network.get_output_embeddings())  # type: ignore[no-untyped-call]
    names = [f"base_model.model.{name}" for name, module in network.named_modules() if module in ends]
    saved = [tensors.get(f"{name}.weight", tensors.get(f"{name}.base_layer.weight")) for name in names]
    sizes = {None if weight is None else weight.shape[0] for weight in saved}
    if len(sizes) == 1 and (size := sizes.pop()) not in (None, network.config.get_text_config().vocab_size):
        network.resize_token_embeddings(size, mean_resizing=False)
