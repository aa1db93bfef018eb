"""How a ConfigMap's files reach the Plan task: as `<FOLDER>/<name>/<key>`, a little above the task's file.

In a pod the kubelet mounts them there. Under `evalfleet run` they are written beside the attempts.
"""

from pathlib import Path

# Two deep, so that no key is taken for a file of an attempt.
FOLDER = "evalfleet-rows/config-maps"
KEY_PATTERN = r"^[-_a-zA-Z0-9][-._a-zA-Z0-9]*$"

# An attempt has a folder of its own, which a scheduler's runner puts in one for its namespace.
_LEVELS = 3


def folder_above(task_file: Path) -> Path | None:
    folders = (parent / FOLDER for parent in task_file.absolute().parents[:_LEVELS])
    return next((folder for folder in folders if folder.is_dir()), None)
