"""Which files of a checkpoint can affect an answer. Only these are hashed or downloaded."""

import errno
import json
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from evalfleet_api.errors import InvalidInputError

CONFIG = "config.json"
_TEMPLATES = "additional_chat_templates"
_VOCABULARIES = ("tokenizer.json", "tekken.json", "vocab*.json", "vocab*.txt", "*.model", "*.tiktoken")
# In the order in which transformers looks for them.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_SETTINGS = (
    *_VOCABULARIES,
    CONFIG,
    "generation_config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "bpe.codes",
    "emoji.json",
    "chat_template.jinja",
    "*.safetensors.index.json",
    "pytorch_model.bin.index.json",
)


def list_files(folder: Path) -> set[str]:
    paths = [*folder.iterdir(), *folder.glob(f"{_TEMPLATES}/*")]
    return {path.relative_to(folder).as_posix() for path in paths if path.is_file()}


def settings_files(names: Collection[str]) -> list[str]:
    """The small files among `names`: all that planning reads."""
    if "adapter_config.json" in names:
        # transformers would apply or ignore it, depending on whether peft happens to be installed.
        raise InvalidInputError(
            "it holds a PEFT adapter; merge that into its base model, and name the result"
        )
    if CONFIG not in names:
        raise InvalidInputError(f"it has no {CONFIG}; name a model that save_pretrained wrote")
    if not _matching(names, _VOCABULARIES):
        raise InvalidInputError("it has no tokenizer; save one beside the weights, with save_pretrained")
    templates = [name for name in names if fnmatchcase(name, f"{_TEMPLATES}/*.jinja")]
    return sorted([*_matching(names, _SETTINGS), *templates])


def weight_files(folder: Path, names: Collection[str]) -> list[str]:
    """The weights that transformers will load. `folder` need only hold the settings files."""
    named = read_json(folder / CONFIG).get("transformers_weights")
    entry = next((name for name in ([named] if named else _WEIGHTS) if name in names), None)
    if entry is None:
        raise InvalidInputError(f"it has no weights; expected {named or ' or '.join(_WEIGHTS)}")
    if not entry.endswith(".index.json"):
        return [entry]
    shards = read_json(folder / entry).get("weight_map")
    if not shards or not isinstance(shards, dict):
        raise InvalidInputError(f"its {entry} lists no weights; copy or save the model again")
    files = sorted(set(map(str, shards.values())))
    if absent := [name for name in files if name not in names]:
        raise InvalidInputError(f"it lacks {absent[0]}, which {entry} lists; copy or save the model again")
    return files


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InvalidInputError(f"its {path.name} is not valid JSON ({error}); repair it") from error
    if not isinstance(content, dict):
        raise InvalidInputError(f"its {path.name} is not a JSON object; repair it")
    return content


def is_transient(error: Exception) -> bool:
    """Whether a failure to load is the machine's. transformers raises OSError for bad files too."""
    if isinstance(error, OSError):
        # EINVAL is how torch reports a truncated archive.
        return error.errno not in (None, errno.EINVAL)
    return isinstance(error, MemoryError)


def _matching(names: Iterable[str], patterns: Collection[str]) -> list[str]:
    visible = (name for name in names if "/" not in name and not name.startswith("."))
    return [name for name in visible if any(fnmatchcase(name, pattern) for pattern in patterns)]
