"""A file of rows in a ConfigMap, which whoever started the task has put beside it."""

from pathlib import Path

from evalfleet_api.config_maps import folder_above
from evalfleet_api.datasets import ConfigMapFile
from evalfleet_api.text import listing, quote
from evalfleet_task.templating.rows import refusal

_task_file: Path | None = None
_is_on_bridge = False


def look_beside(task_file: Path | None, *, on_bridge: bool) -> None:
    """For the rest of this process."""
    global _task_file, _is_on_bridge
    _task_file, _is_on_bridge = task_file, on_bridge


def locate(file: ConfigMapFile) -> Path:
    if _is_on_bridge:
        remedy = "put the file in the bridge's root and name it in path, or leave eval.runner to Kubernetes"
        raise refusal(file.name, "configMap", f"a task on a bridge cannot read a ConfigMap; {remedy}")
    folder = _task_file and folder_above(_task_file)
    if folder is None or not (folder / file.name).is_dir():
        problem = "only the operator and `evalfleet run` hand a ConfigMap to a task"
        raise refusal(file.name, "configMap", f"{problem}; name a file in path")
    # The kubelet keeps its own files there, under names that start with two dots.
    keys = sorted(path.name for path in (folder / file.name).iterdir() if not path.name.startswith(".."))
    if file.key not in keys:
        problem = f"the ConfigMap has no key {quote(file.key)}, only {listing(keys)}"
        raise refusal(file.name, "configMap.key", f"{problem}; name one of those")
    return folder / file.name / file.key
