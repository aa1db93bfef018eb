"""Building the harness's task objects: in Plan with their data, and in Eval from Plan's record."""

import math
import random
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.hashing import digest
from evalfleet_api.lm_eval import LmEval
from evalfleet_api.scorers import Scorer
from evalfleet_api.text import one_line
from evalfleet_store import confinement
from evalfleet_store.harness import HarnessRecord, HarnessTask, IndexEntry
from evalfleet_task.harness import cells, definitions, index
from evalfleet_task.harness.checks import confine, require_runnable
from evalfleet_task.harness.execution import Executor
from evalfleet_task.harness.questions import Question, questions_of
from evalfleet_task.harness.workspace import Workspace, hash_of

_CHANGED = "has changed since the run was planned; continue the experiment, which reuses the answers that fit"


@dataclass
class Tasks:
    """A dataset's tasks. They can be used only inside `opened`."""

    dataset: Dataset
    workspace: Workspace
    seeds: Sequence[int]
    # The entries of the index that were needed.
    index: dict[str, IndexEntry]
    tasks: dict[str, Any]
    groups: dict[str, Any]
    definition: str
    # The tasks whose functions run in the sandbox.
    sandboxed: set[str]

    def questions(self, *, chats: bool) -> list[Question]:
        """Call it once, since it advances the tasks' random generators."""
        settings, shots = settings_of(self.dataset), self.dataset.few_shot and self.dataset.few_shot.count
        found: list[Question] = []
        for name, task in self.tasks.items():
            with self.naming(name):
                if settings.gen_kwargs and task.get_config("output_type") == "generate_until":
                    task.set_config("generation_kwargs", dict(settings.gen_kwargs), update=True)
                # As in the harness, a task that sets 0 keeps it.
                own = task.get_config("num_fewshot")
                task.set_config("num_fewshot", own or 0 if shots is None or own == 0 else shots)
                task.set_fewshot_seed(self.seeds[2])
                share = settings.fraction
                limit = math.ceil(len(task.eval_docs) * share) if share else self.dataset.limit
                found += questions_of(name, task, settings, limit, chats=chats)
        return found

    def naming(self, task: str) -> Any:
        return _naming(f"task {task}", self.workspace)


def settings_of(dataset: Dataset) -> LmEval:
    assert dataset.lm_eval is not None
    return dataset.lm_eval


def seed_all(seeds: Sequence[int]) -> None:
    import numpy as np

    random.seed(seeds[0])
    np.random.seed(seeds[1])


def require_consent(settings: LmEval, root: Path) -> None:
    given = {"includePath": settings.include_path, "metadata": settings.metadata}
    for field, value in (given | {"task": settings.task if settings.names_a_file else None}).items():
        if value:
            try:
                confinement.require_remote_code_allowed("a run's own task files or their arguments")
                if isinstance(value, str):
                    confinement.require_reachable_folder(root / value)
            except InvalidInputError as error:
                raise InvalidInputError(f"lmEval.{field}: {error}") from None


@contextmanager
def reopened(dataset: Dataset, root: Path, record: HarnessRecord) -> Iterator[Tasks]:
    """The tasks that Plan found. Raises InvalidInputError if they are no longer the same."""
    for name, known in record.code.items():
        if not confinement.reachable(root / name).is_file() or hash_of(root / name) != known:
            raise InvalidInputError(f"{name} {_CHANGED}")
    stored = None if record.needs_data else {task.name: task for task in record.tasks}
    with opened(dataset, root, record.names, record.index, record.seeds, stored) as tasks:
        if tasks.definition != record.definition:
            raise InvalidInputError(f"the definition of {settings_of(dataset).task} {_CHANGED}")
        if record.needs_data:
            tasks.questions(chats=bool(settings_of(dataset).apply_chat_template))
        yield tasks


@contextmanager
def opened(
    dataset: Dataset,
    root: Path,
    names: Sequence[str],
    entries: Mapping[str, IndexEntry],
    seeds: Sequence[int],
    stored: Mapping[str, HarnessTask] | None = None,
) -> Iterator[Tasks]:
    """With `stored`, the tasks load no data."""
    settings = settings_of(dataset)
    require_consent(settings, root)
    folders = [root / settings.include_path] if settings.include_path else []
    folders += [(root / settings.task).parent] if settings.names_a_file else []
    workspace = Workspace(root, folders, Executor(dataset.scorer or Scorer()))
    with workspace.entered():
        from lm_eval.tasks import TaskManager, _factory

        manager = TaskManager(include_defaults=False, metadata=dict(settings.metadata or {}))
        manager._index = registry = _Registry(entries, root)
        seed_all(seeds)
        make = partial(_make_task, workspace, settings, stored)
        with patch.object(_factory, "ConfigurableTask", make), _naming(settings.task, workspace):
            loaded = manager.load(list(names))
        tasks, groups = loaded["tasks"], loaded["groups"]
        if not tasks:
            raise InvalidInputError(f"{settings.task} has no tasks; list them under `task` in its file")
        definition = digest(
            [
                [definitions.definition_of(vars(task.config)) for task in tasks.values()],
                [definitions.definition_of(vars(group._config)) for group in groups.values()],
                workspace.functions,
            ]
        )
        sandboxed = set()
        for name, task in tasks.items():
            with _naming(f"task {name}", workspace):
                definitions.require_honoured(vars(task.config), settings.gen_kwargs or {})
                sandboxed |= {name} if confine(task, workspace) else set()
        used = {name: entries[name] for name in sorted(registry.used)}
        yield Tasks(dataset, workspace, seeds, used, tasks, groups, definition, sandboxed)


class _Registry(dict[str, Any]):
    """The index in the harness's form. It notes the entries that are used."""

    def __init__(self, entries: Mapping[str, IndexEntry], root: Path) -> None:
        super().__init__(dict.fromkeys(entries))
        self.used: set[str] = set()
        self._entries, self._root, self._own = entries, root, index.tasks_folder()

    def __getitem__(self, name: str) -> Any:
        from lm_eval.tasks._index import Entry, Kind

        entry, own = self._entries[name], self._own
        self.used.add(name)
        file = ((self._root if entry.is_users else own) / entry.file).resolve() if entry.file else None
        # Checked again, since anyone may have written the stored index.
        if file and not file.is_relative_to(own):
            confinement.require_remote_code_allowed("a run's own task files")
            confinement.reachable(file)
        return Entry(name, Kind[entry.kind], file, tags=set(entry.members))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._entries else default


class _FirstRow(list[Any]):
    features: dict[str, None]


def _make_task(
    workspace: Workspace, settings: LmEval, stored: Mapping[str, HarnessTask] | None, config: dict[str, Any]
) -> Any:
    from lm_eval.api.task import ConfigurableTask

    def download(task: Any, options: dict[str, Any] | None = None) -> None:
        options = {name: value for name, value in (options or {}).items() if name != "trust_remote_code"}
        task.dataset = workspace.load_rows(task.DATASET_PATH, task.DATASET_NAME, **options)

    name = config["task"]
    with _naming(f"task {name}", workspace):
        # Before the download, which may be large.
        require_runnable(config, settings.gen_kwargs or {}, workspace)
        workspace.note_states()
        members: dict[str, object] = {}
        if stored is not None:
            if name not in stored:
                raise InvalidInputError(f"its group {_CHANGED}")
            rows = _FirstRow([cells.unpack(stored[name].first_row)])
            rows.features = dict.fromkeys(stored[name].columns)
            members = {"download": lambda *_: None, "fewshot_docs": lambda _: None, "eval_docs": rows}
        elif not confinement.allows_remote_code() and not config.get("custom_dataset"):
            members = {"download": download}
        return type("ConfigurableTask", (ConfigurableTask,), members | {"has_no_class": True})(config=config)


def describe(error: BaseException, workspace: Workspace) -> str:
    """An exception of a task's, with the last line of its own code that ran."""
    frames = [
        one for one in traceback.extract_tb(error.__traceback__) if workspace.is_task_code(one.filename)
    ]
    place = f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""
    return place + one_line(f"{type(error).__name__}: {error}", 600)


@contextmanager
def _naming(subject: str, workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except PermanentError as error:
        if str(error).startswith("task "):
            raise
        raise InvalidInputError(f"{subject}: {error}") from None
    except (ConnectionError, TimeoutError) as error:
        raise ConnectionError(
            str(error) if str(error).startswith("task ") else f"{subject}: {error}"
        ) from error
    except (Exception, SystemExit) as error:
        is_absent = isinstance(error, ImportError) or isinstance(error.__cause__, ImportError)
        remedy = "install that where the tasks run" if is_absent else "check the task's file and its data"
        raise InvalidInputError(f"{subject}: {describe(error, workspace)}; {remedy}") from error
