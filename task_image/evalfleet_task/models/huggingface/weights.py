"""Inspects a checkpoint's tensors without loading them, and decides which may be left unused."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from safetensors import safe_open

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.models.huggingface import checkpoints, faults, hub

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_FLOATS = {"F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64"}
_QUANTIZED = re.compile(r"\.(?:weight_scale\w*|weight_packed|qweight)$")
_IN_A_LAYER = re.compile(r"(?:^|\.)(?:layers|h|blocks)\.(\d+)\.")
_WITHOUT_EFFECT = re.compile(
    # Image and audio encoders.
    r"(?:^|[._])(?:vision|visual|image|video|audio|speech|multi_?modal|mm_projector)"
    # Heads for speculative decoding.
    r"|(?:^|[._])(?:mtp|nextn|draft|medusa|eagle)"
    # Masks and tables of positions, which earlier releases of transformers saved and later ones compute.
    r"|(?:attn|attention)\.(?:masked_bias|bias|causal_mask)$"
    r"|\.(?:inv_freq|cos_cached|sin_cached|position_ids|_extra_state)$"
    # Scales for activations and the cache, which are not quantized here.
    r"|\.(?:[qkv]|kv|input|activation|prob)_scale$"
)


class Tensor(NamedTuple):
    dtype: str
    shape: Sequence[int]
    file: Path


def tensors(files: Iterable[Path]) -> dict[str, Tensor]:
    return {name: tensor for file in files for name, tensor in _tensors_in(file).items()}


def own_dtype(folder: Path, names: Sequence[str], repo: str | None, commit: str | None) -> str:
    """The dtype of most numbers in the first file, since a few small tensors are often kept wider."""
    first = checkpoints.MODEL.weight_files(folder, names)[0]
    sizes: Counter[str] = Counter()
    if repo and commit and not (folder / first).is_file() and first.endswith(".safetensors"):
        sizes.update({_FLOATS.get(kind, kind): size for kind, size in hub.sizes(repo, commit, first).items()})
    else:
        if repo and commit:
            hub.fetch(checkpoints.MODEL, repo, commit, [first])
        for tensor in _tensors_in(folder / first).values():
            sizes[tensor.dtype] += math.prod(tensor.shape)
    most = max(("float32", "float64", "float16", "bfloat16"), key=sizes.__getitem__)
    return "float32" if most == "float64" else most


def first_quantized(folder: Path, names: Sequence[str]) -> str | None:
    """The name of a tensor that only a quantized model has, if the local files show one."""
    found: list[str] = []
    for name in names:
        if name.endswith(".index.json"):
            places = checkpoints.read_json(folder / name).get("weight_map")
            found += places if isinstance(places, dict) else ()
        elif name == "model.safetensors" and (folder / name).is_file():
            # Loading reports a damaged file, and stored answers can be graded without it.
            with suppress(InvalidInputError):
                found += _tensors_in(folder / name)
    return next(filter(_QUANTIZED.search, found), None)


def with_effect(left_over: Iterable[str], network: "PreTrainedModel", files: Sequence[Path]) -> list[str]:
    """The unexpected tensors that matter: without them, the network would be a different model."""
    parts = {name for whole in (network, network.base_model) for name, _ in whole.named_children()}
    text = network.config.get_text_config(decoder=True)
    # DeepSeek and GLM save their speculative layers as if they followed the last layer.
    speculative = getattr(text, "num_nextn_predict_layers", None) or 0

    def belongs(name: str) -> bool:
        if layer := _IN_A_LAYER.search(name):
            return not (speculative and 0 <= int(layer[1]) - text.num_hidden_layers < speculative)
        # Other top-level names are outside the network, like a trainer's value head.
        return name.partition(".")[0] in parts or _QUANTIZED.search(name) is not None

    suspects = sorted(name for name in left_over if belongs(name) and not _WITHOUT_EFFECT.search(name))
    saved = tensors(files) if suspects else {}
    return [name for name in suspects if not (name in saved and _is_zero_bias(name, saved[name].file))]


def _is_zero_bias(name: str, file: Path) -> bool:
    """Some converters add a bias of zeros to every layer."""
    if not name.endswith(".bias") or file.suffix != ".safetensors":
        return False
    with safe_open(file, "pt") as opened:
        return not opened.get_tensor(name).any()


def _tensors_in(file: Path) -> dict[str, Tensor]:
    try:
        if file.suffix == ".safetensors":
            with safe_open(file, "pt") as opened:
                slices = {name: opened.get_slice(name) for name in opened.keys()}  # noqa: SIM118 - no dict
                return {
                    name: Tensor(_FLOATS.get(part.get_dtype(), part.get_dtype()), part.get_shape(), file)
                    for name, part in slices.items()
                }
        # Imported lazily, since the import is slow and planning seldom needs it.
        from transformers.modeling_utils import load_state_dict

        state = load_state_dict(file, map_location="meta", weights_only=True)
        return {
            name: Tensor(str(item.dtype).removeprefix("torch."), item.shape, file)
            for name, item in state.items()
        }
    except Exception as error:
        if faults.is_transient(error):
            raise
        raise InvalidInputError(
            f"its {file.name} cannot be read and may be corrupt; copy or fetch it again: {error}"
        ) from error
