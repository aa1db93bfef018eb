"""Finds a ConfigMap's file, which the task's launcher has put beside the task file."""

from pathlib import Path

from evalfleet_api.config_maps import folder_above
from evalfleet_api.text import listing, quote
from evalfleet_task.templating.rows import refusal

_task_file: Path | None = None
_is_on_bridge = False


def look_beside(task_file: Path | None, *, on_bridge: bool) -> None:
    """Sets the task file for the rest of this process."""
    global _task_file, _is_on_bridge
    _task_file, _is_on_bridge = task_file, on_bridge


def locate(name: str, key: str, field: str = "configMap", key_field: str = "configMap.key") -> Path:
    if key not in (there := keys(name, field)):
        problem = f"the ConfigMap has no key {quote(key)}, only {listing(there)}"
        raise refusal(name, key_field, f"{problem}; name one of those")
    return _folder(name, field) / key


def keys(name: str, field: str = "configMap") -> list[str]:
    # The kubelet keeps its own files there, under names that start with two dots.
    return sorted(path.name for path in _folder(name, field).iterdir() if not path.name.startswith(".."))


def _folder(name: str, field: str) -> Path:
    by_path = "in path" if field == "configMap" else "by its path"
    if _is_on_bridge:
        remedy = (
            f"put the file in the bridge's root and name it {by_path}, or leave eval.runner to Kubernetes"
        )
        raise refusal(name, field, f"a task on a bridge cannot read a ConfigMap; {remedy}")
    folder = _task_file and folder_above(_task_file)
    if folder is None or not (folder / name).is_dir():
        problem = "only the operator and `evalfleet run` hand a ConfigMap to a task"
        raise refusal(name, field, f"{problem}; name a file {by_path}")
    return folder / name
