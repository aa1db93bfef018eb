"""The files that this process may run, which are those of its own launch.

Plan reads each file once, puts its hash in the dataset and stores a copy beside the plan. Later tasks
run that copy. Any other plan's files are out of reach, so opening an experiment never runs its code.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.user_code import Code
from evalfleet_store import confinement
from evalfleet_store.storage import Storage, read_bytes, write_bytes
from evalfleet_task.user_code.files import PythonFile


@dataclass
class _Launch:
    root: Path = Path()
    plan_folder: Callable[[], Storage] | None = None
    # By name and hash, so that each is imported once.
    files: dict[tuple[str, str], PythonFile] = field(default_factory=dict)
    # Other files for the plan's folder, by their paths there.
    attached: dict[str, bytes] = field(default_factory=dict)


_launch = _Launch()


def use_launch(root: Path, plan_folder: Callable[[], Storage] | None) -> None:
    """For the rest of this process. `plan_folder` is called only when a file is needed."""
    global _launch
    _launch = _Launch(root, plan_folder)


def root() -> Path:
    """Where the launch's relative paths start."""
    return _launch.root.absolute()


def attach(path: str, data: bytes) -> None:
    """For Plan: a file that says which code this launch runs."""
    _launch.attached[path] = data


def attachment(path: str) -> bytes | None:
    folder = _launch.plan_folder
    return _launch.attached.get(path) or (read_bytes(folder(), path) if folder else None)


def require_consent(dataset: Dataset) -> None:
    try:
        confinement.require_remote_code_allowed("a run's own Python files")
    except InvalidInputError as error:
        raise InvalidInputError(f"{dataset.code_field}: {error}") from None


def pin(dataset: Dataset, file: PythonFile, config_map: str | None) -> Dataset:
    """For Plan: the dataset with the hash of the file that it has read."""
    if dataset.code and dataset.code.sha256 not in (None, file.sha256):
        problem = f"its hash is {file.sha256}, and not that in code.sha256"
        raise file.refusal(f"{problem}; remove code.sha256 to run the file as it is now")
    _launch.files.setdefault((file.name, file.sha256), file)
    return dataset.model_copy(update={"code": Code(config_map=config_map, sha256=file.sha256)})


def store(datasets: Iterable[Dataset], plan_folder: Storage) -> None:
    for dataset in datasets:
        if file := file_of(dataset):
            write_bytes(plan_folder, _copy(file.sha256), file.text.encode())
    for path, data in _launch.attached.items():
        write_bytes(plan_folder, path, data)


def version(dataset: Dataset) -> list[str]:
    """What a pinned dataset's file adds to its version, wherever the file is. Empty if it has none."""
    reference, sha256 = dataset.code_reference, dataset.code and dataset.code.sha256
    return [sha256, reference.name] if reference and sha256 else []


def file_of(dataset: Dataset) -> PythonFile | None:
    """A pinned dataset's file, without running it. None if it has none, or the launch lacks it."""
    reference, code = dataset.code_reference, dataset.code
    if reference is None or code is None or code.sha256 is None:
        return None
    name = f"{code.config_map}/{reference.file}" if code.config_map else reference.file
    if (name, code.sha256) not in _launch.files and _launch.plan_folder:
        text = (read_bytes(_launch.plan_folder(), _copy(code.sha256)) or b"").decode(errors="replace")
        file = PythonFile(name, dataset.code_field, text, (_launch.root / name).absolute())
        # Under the hash that it really has, so that a changed copy is not found.
        _launch.files.setdefault((name, file.sha256), file)
    return _launch.files.get((name, code.sha256))


def load(dataset: Dataset) -> tuple[PythonFile, object]:
    """A pinned dataset's file, and the object in it that the dataset names."""
    reference = dataset.code_reference
    assert reference is not None
    require_consent(dataset)
    file = file_of(dataset)
    if file is None:
        raise InvalidInputError(
            f"{dataset.code_field}: {reference.file} is run only by the launch that named it, from an intact "
            "copy in its plan's folder; run the manifest again to continue the experiment"
        )
    return file, file.find(reference.name)


def program_function(dataset: Dataset) -> Callable[[dict[str, Any]], Any]:
    file, function = load(dataset)
    problem = f"{dataset.program} must be a function of one row"
    if not callable(function) or inspect.isclass(function):
        raise file.refusal(f"{problem}; write `def name(row):`")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise file.refusal(f"{problem} that yields its asks; remove `async`")
    try:
        inspect.signature(function).bind({})
    except (TypeError, ValueError) as error:
        raise file.refusal(f"{problem} ({error}); write `def name(row):`") from None
    return function


def _copy(sha256: str) -> str:
    return f"code/{sha256}.py"
