"""What a checkpoint's configuration says: whether it can be evaluated, and within which bounds."""

from pathlib import Path

from transformers import CONFIG_MAPPING, AutoConfig, PreTrainedConfig
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
)

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.models.huggingface import checkpoints

_WINDOW_NAMES = ("max_position_embeddings", "n_positions", "max_seq_len", "n_ctx")
_GENERATING_HEADS = ("ForCausalLM", "ForConditionalGeneration")
# transformers lists these as causal, but a token sees those after it.
_BIDIRECTIONAL = ("xlnet", "cpmant")


def load_config(folder: Path, hub_id: str | None) -> PreTrainedConfig:
    written = checkpoints.read_json(folder / checkpoints.CONFIG)
    if "auto_map" in written and written.get("model_type") not in CONFIG_MAPPING:
        raise InvalidInputError(
            "it needs code of its own, which evalfleet never runs; serve it, and name the server under openAI"
        )
    try:
        config: PreTrainedConfig = AutoConfig.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True
        )
    except Exception as error:
        if checkpoints.is_transient(error):
            raise
        raise InvalidInputError(
            f"transformers cannot read its config.json; repair that, or upgrade transformers: {error}"
        ) from error
    if not _is_causal(config):
        kind = (config.architectures or [config.model_type])[0]
        raise InvalidInputError(f"{kind} is not a causal language model; name one that continues text")
    # transformers corrects the tokenizers of some models by their id. A folder's name must not matter.
    config.name_or_path = hub_id or ""
    return config


def window(config: PreTrainedConfig) -> int | None:
    sizes = (getattr(config.get_text_config(decoder=True), name, None) for name in _WINDOW_NAMES)
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)


def saved_dtype(config: PreTrainedConfig) -> str:
    """float32 holds the others exactly, so it serves where the checkpoint does not say."""
    name = str(config.dtype or config.get_text_config(decoder=True).dtype).removeprefix("torch.")
    return name if name in ("float16", "bfloat16") else "float32"


def end_tokens(folder: Path, config: PreTrainedConfig) -> set[int]:
    # Read here because transformers passes over a damaged generation_config.json in silence.
    named = checkpoints.read_json(folder / "generation_config.json").get("eos_token_id")
    if named is None:
        named = getattr(config, "eos_token_id", None)
    if named is None:
        named = getattr(config.get_text_config(decoder=True), "eos_token_id", None)
    return {token for token in (named if isinstance(named, list) else [named]) if isinstance(token, int)}


def _is_causal(config: PreTrainedConfig) -> bool:
    """AutoModelForCausalLM also loads BERT, half of BART or a reward model, and they would yield scores."""
    kind, text = config.model_type, config.get_text_config(decoder=True)
    heads = [name for name in config.architectures or () if "For" in name]
    encoder = kind in MODEL_FOR_MASKED_LM_MAPPING_NAMES or kind == "bert-generation"
    return (
        kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        and kind not in _BIDIRECTIONAL
        and not config.is_encoder_decoder
        and (not encoder or getattr(config, "is_decoder", False))
        and getattr(text, "is_causal", True)
        and getattr(text, "use_bidirectional_attention", None) not in (True, "all")
        and all(name.endswith(_GENERATING_HEADS) for name in heads)
    )
