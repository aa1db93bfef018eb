"""Real models for the tests that are marked `model`."""

from functools import cache
from pathlib import Path

from support.tiers import unavailable

# Repositories also hold the same weights for PyTorch's pickle, TensorFlow, ONNX and more.
_FILES = [
    "model*.safetensors",
    "model.safetensors.index.json",
    "config.json",
    "generation_config.json",
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
]


def hub_model(model_id: str) -> Path:
    """The model's snapshot folder in the Hub's cache, downloaded only if it is not there."""
    __tracebackhide__ = True
    found = _fetch(model_id)
    if isinstance(found, str):
        unavailable(f"{model_id} is not cached and could not be downloaded: {found}")
    return found


@cache
def _fetch(model_id: str) -> Path | str:
    """The folder, or why there is none. That is remembered too, so only one test waits for a dead network."""
    from huggingface_hub import snapshot_download

    for offline in (True, False):
        try:
            folder = Path(snapshot_download(model_id, allow_patterns=_FILES, local_files_only=offline))
        except Exception as error:  # The HTTP library's own errors get through, and differ by version.
            problem = f"{type(error).__name__}: {error}"
            continue
        if all(any(folder.glob(name)) for name in ("config.json", "*.safetensors", "tokenizer*")):
            return folder
        problem = f"{folder} lacks the configuration, the safetensors or the tokenizer"
    return problem
