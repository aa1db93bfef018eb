"""The `configs` at the head of a Hub repository's README.md, which say where its splits are."""

import fnmatch
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from evalfleet_api.text import encoding_of, one_line

CARD = "README.md"
DEFAULT = "default"
MAX_CARD_LENGTH = 16_000_000

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_HAS_CONFIGS = re.compile(r"^\W?configs\W?:", re.MULTILINE)


class LayoutError(Exception):
    """The files do not hold what is asked for. The caller adds the folder to the message."""


@dataclass(frozen=True)
class Config:
    folder: str
    # Each split's glob patterns, from the top of the repository. If None, the files' names decide.
    patterns: Mapping[str, Sequence[str]] | None
    is_default: bool


def configs_in(card: bytes) -> dict[str, Config]:
    # A stray byte in the README's prose is no reason to refuse a run.
    head = _FRONT_MATTER.match(card.decode(encoding_of(card), "replace").replace("\r\n", "\n"))
    if head is None or not _HAS_CONFIGS.search(head[1]):
        return {}
    try:
        # With this loader everything is text: a config may be named `no`, or `2024`.
        entries = yaml.load(head[1], yaml.BaseLoader).get("configs") or []
        # Old cards list only the names.
        return {entry["config_name"]: _config(entry) for entry in entries if not isinstance(entry, str)}
    except (yaml.YAMLError, RecursionError, KeyError, TypeError, AttributeError) as error:
        problem = f"the configs in {CARD} cannot be read ({one_line(str(error), 200)})"
        raise LayoutError(f"{problem}; give each a config_name, and data_files with split and path") from None


def default_config(configs: Mapping[str, Config]) -> str | None:
    marked = [name for name, config in configs.items() if config.is_default or len(configs) == 1]
    return marked[0] if len(marked) == 1 else None


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    """Globs among the repository's own names, so that no pattern can lead out of it."""
    parts, prefix = pattern.split("/"), re.split(r"[*?[]", pattern)[0]
    return sorted(name for name in names if name.startswith(prefix) and _matches(parts, name.split("/")))


def _matches(pattern: Sequence[str], name: Sequence[str]) -> bool:
    if not pattern or not name:
        return not pattern and not name
    if name[0].startswith((".", "__")) and pattern[0][:1] != name[0][0]:
        return False
    if pattern[0] == "**":
        return len(pattern) == len(name) == 1 or _matches(pattern[1:], name) or _matches(pattern, name[1:])
    return fnmatch.fnmatchcase(name[0], pattern[0]) and _matches(pattern[1:], name[1:])


def _config(entry: Mapping[str, Any]) -> Config:
    folder = posixpath.normpath(entry.get("data_dir") or ".")
    files = entry.get("data_files")
    patterns = None
    if files:
        if isinstance(files, list) and isinstance(files[0], dict):
            files = {item["split"]: item["path"] for item in files}
        patterns = {
            split: [_under(folder, path) for path in ([paths] if isinstance(paths, str) else paths)]
            for split, paths in (files if isinstance(files, dict) else {"train": files}).items()
        }
    is_default = entry["config_name"] == DEFAULT or entry.get("default", "").lower() == "true"
    return Config("" if folder == "." else folder, patterns, is_default)


def _under(folder: str, pattern: str) -> str:
    # A repeated **/ means the same as one, and takes far longer to match.
    return re.sub(r"(\*\*/)+", "**/", posixpath.normpath(posixpath.join(folder, pattern)))
