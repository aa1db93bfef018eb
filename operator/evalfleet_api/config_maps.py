"""How a ConfigMap's files reach the Plan task: as `<FOLDER>/<name>/<key>` in a folder above its task file.

In a pod the kubelet mounts them there. Under `evalfleet run` they are written beside the attempts.
"""

from pathlib import Path

# It is two levels deep, so that no key is mistaken for a file of an attempt.
FOLDER = "evalfleet-rows/config-maps"
KEY_PATTERN = r"^[-_a-zA-Z0-9][-._a-zA-Z0-9]*$"

# A task file is in its attempt's folder, which a scheduler's runner puts in a folder for the namespace.
_LEVELS = 3


def folder_above(task_file: Path) -> Path | None:
    folders = (parent / FOLDER for parent in task_file.absolute().parents[:_LEVELS])
    return next((folder for folder in folders if folder.is_dir()), None)
