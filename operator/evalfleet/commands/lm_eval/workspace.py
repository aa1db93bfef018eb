"""All that `evalfleet lm-eval` learns from files: the task files, and the experiment to continue."""

import glob
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.hashing import digest
from evalfleet_store.storage import FileStorage

RUN_NAME = "lm-eval"
# The harness's files may be written into the model's own folder.
_DATED_FILE = re.compile(r"_\d{4}-\d\d-\d\dT[\d.-]+\.jsonl?$")


def with_task_files(tasks: Sequence[str]) -> list[str]:
    """As in the harness, a pattern that ends in .yaml stands for files, and so does a lone folder."""
    if len(tasks) == 1 and (files := sorted(Path(tasks[0]).glob("*.yaml"))) and not _is_a_name(tasks[0]):
        return list(map(str, files))
    found = []
    for task in tasks:
        is_pattern = task.endswith(".yaml") and not Path(task).exists()
        matches = sorted(glob.glob(task)) if is_pattern else [task]  # noqa: PTH207 - it may be absolute
        if not matches:
            raise InvalidInputError(f"--tasks: there is no file {task}; correct the path")
        found += matches
    return list(dict.fromkeys(found))


def _is_a_name(word: str) -> bool:
    from evalfleet_task.harness.index import own_index

    return "/" not in word and word in own_index().entries


def work_dir(output_path: str | None) -> Path:
    """It is hidden, so that tools which read the harness's folders pass over it."""
    if not output_path:
        return Path("outputs", RUN_NAME).absolute()
    path = Path(output_path).absolute()
    return (path.parent if path.suffix == ".json" else path) / ".evalfleet"


def experiments(folder: Path, model: object, spec: EvalRunSpec, *, fresh: bool) -> list[str]:
    """The experiments to try, in order. A later one is for the case that another process has the earlier.

    A model's commands share one experiment, so that each reuses the rows of the others. Its number goes up
    with each --fresh. A command that once found it in use has an experiment of its own, and stays there.
    """
    stem = f"{spec.models[0].name}-{digest(model)[:6]}"
    existing = FileStorage(folder).folders()
    numbers = [int(found[1]) for name in existing if (found := re.match(rf"{re.escape(stem)}-(\d+)", name))]
    shared = f"{stem}-{max(numbers) + fresh if numbers else 1}"
    own = f"{shared}-{digest(spec.dump())[:6]}"
    return [own] if own in existing else [shared, own]


def stamp_of(weights: Iterable[str]) -> str | None:
    """A revision for a launched server, which changes with its folders' files. A Hub id has none."""
    folders = list(map(Path, weights))
    if not folders or not all(folder.is_dir() for folder in folders):
        return None
    files = [file for folder in folders for file in sorted(folder.iterdir()) if file.is_file()]
    states = [(file.name, file.stat()) for file in files if not _DATED_FILE.search(file.name)]
    return f"files-{digest([(name, state.st_size, state.st_mtime_ns) for name, state in states])[:16]}"
