"""The state of the process while a dataset's tasks run, and which Python files they bring into it."""

import ast
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import cache, lru_cache, partial
from logging import Logger
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from unittest.mock import patch

from evalfleet_api.errors import InvalidInputError
from evalfleet_store import confinement
from evalfleet_task import user_code
from evalfleet_task.harness.execution import Executor
from evalfleet_task.harness.index import tasks_folder
from evalfleet_task.harness.scanning import Scanner
from evalfleet_task.process import importing

_DATA = (list, dict, set, tuple, str, int, float, type(None))


class Workspace:
    def __init__(self, root: Path, users_folders: Iterable[Path], executor: Executor) -> None:
        self.root, self.executor = root, executor
        self._own = tasks_folder()
        self._folders = [folder.resolve() for folder in users_folders]
        self._path, self._imports = list(sys.path), cache(imports_of)
        importable = {Path(folder).resolve() for folder in sys.path if folder} - {root.resolve()}
        self._installed = [self._own.parent, *importable]
        # Each `!function` of the task files, as it is written.
        self.functions: list[str] = []
        self._scanned: tuple[int, Scanner] | None = None
        self._before: set[str] = set()
        self._loaded: dict[Path, ModuleType] = {}
        self._states: dict[ModuleType, str] = {}
        self._patches = ExitStack()

    @contextmanager
    def entered(self) -> Iterator[None]:
        """The tasks' modules are dropped afterwards, so that no state or name passes to another dataset."""
        with self._patches as patches:
            patches.enter_context(patch.dict(os.environ))
            # Without this variable, the Hub's own code_eval refuses to run anything.
            os.environ.pop("HF_ALLOW_CODE_EVAL", None)
            scratch = patches.enter_context(tempfile.TemporaryDirectory(prefix="evalfleet-harness-"))
            if not confinement.allows_remote_code():
                # Libraries run a script that they find in the working folder or in their cache.
                os.environ.update(
                    HF_MODULES_CACHE=f"{scratch}/.modules", HF_EVALUATE_CACHE=f"{scratch}/.cache"
                )
            patches.enter_context(chdir(self.root if confinement.allows_remote_code() else scratch))
            importing.load("lm_eval.tasks")
            from lm_eval import utils
            from lm_eval.api import task
            from lm_eval.tasks import _yaml_loader

            import datasets

            datasets.disable_progress_bars()
            self._import = _yaml_loader._load_module_with_cache
            for owner, name, value in (
                (_yaml_loader, "_load_module_with_cache", self._module),
                (
                    _yaml_loader,
                    "_import_func_in_yml",
                    partial(self._function, _yaml_loader._import_func_in_yml),
                ),
                # The harness compiles a template again for each row, which is most of its preparation.
                (utils.env, "from_string", lru_cache(1024)(utils.env.from_string)),
                # `datasets` would reuse what a function made of the rows before an edit of its helpers.
                (datasets.Dataset, "_get_cache_file_path", lambda _, name: f"{scratch}/cache-{name}.arrow"),
                (task, "tqdm", lambda rows, **_: rows),
                # Byte code goes by a file's size and second, so it could outlive a quick edit.
                (sys, "dont_write_bytecode", True),
                (sys, "path", list(sys.path)),
            ):
                patches.enter_context(patch.object(owner, name, value))
            self._before = set(sys.modules)
            patches.callback(self._drop_modules)
            patches.callback(self.executor.close)
            yield

    def load_rows(self, path: str, *arguments: Any, **options: Any) -> Any:
        """`datasets.load_dataset`, for a run that may read only some folders."""
        import datasets

        if not os.path.isdir(self.root / path):  # noqa: PTH112 - it takes any text
            return datasets.load_dataset(path, *arguments, **options)
        confinement.require_reachable_folder(self.root / path)
        builder = datasets.load_dataset_builder(str(self.root / path), *arguments, **options)
        # The folder's card can name files anywhere.
        for file in (file for files in (builder.config.data_files or {}).values() for file in files):
            if "://" in file or "::" in file:
                raise InvalidInputError(f"the card of {path} names a remote file; put the file in its folder")
            confinement.reachable(Path(file))
        builder.download_and_prepare()
        return builder.as_dataset()

    def stand_in_for_code_eval(self) -> None:
        # Imported only for the tasks that need it, since it takes seconds.
        import evaluate

        load = evaluate.load

        def load_safely(path: str, *arguments: Any, **options: Any) -> Any:
            return self.executor.code_eval() if "code_eval" in path else load(path, *arguments, **options)

        self._patches.enter_context(patch.object(evaluate, "load", load_safely))

    def is_task_code(self, file: str | None) -> bool:
        if not file:
            return False
        path = Path(file).resolve()
        if path.is_relative_to(self._own):
            return path.parent != self._own
        if {"site-packages", "dist-packages", "evalfleet_task"} & set(path.parts) or path.suffix != ".py":
            return False
        # A task may add any folder to sys.path.
        return any(map(path.is_relative_to, self._folders)) or not any(
            map(path.is_relative_to, self._installed)
        )

    def files(self) -> list[Path]:
        """The tasks' Python files, with those that a function imports only when it is called."""
        found = {Path(str(module.__file__)).resolve() for module in self._modules().values()}
        found |= self._loaded.keys()
        added = [Path(folder).resolve() for folder in sys.path if folder not in self._path]
        left = list(found)
        while left:
            file = left.pop()
            places = [
                folder / name for folder in (file.parent, *added) for name in self._imports(file) if name
            ]
            near = {other for place in places for other in (place.with_suffix(".py"), *place.glob("*.py"))}
            left += (new := {other for other in near - found if other.is_file()})
            found |= new
        return sorted(found)

    def scanner(self) -> Scanner:
        """It is kept while no module is added, since a group may have a thousand tasks."""
        modules = list(self._modules().values())
        if self._scanned is None or self._scanned[0] != len(modules):
            self._scanned = len(modules), Scanner(self.files(), modules)
        return self._scanned[1]

    def users_code(self) -> dict[str, str]:
        files = (file for file in self.files() if not file.is_relative_to(self._own))
        return {os.path.relpath(file, self.root.resolve()): hash_of(file) for file in files}

    def note_states(self) -> None:
        """Call this before a task loads its data."""
        for module in self._modules().values():
            if module not in self._states:
                self._states[module] = _state_of(module)

    def has_left_state(self) -> bool:
        """Whether a module's variables have changed since, which its grading may depend on."""
        return any(_state_of(module) != state for module, state in self._states.items())

    def _function(self, find: Callable[[str, Path], Any], name: str, folder: Path) -> Any:
        self.functions.append(name)
        return find(name, folder)

    def _module(self, file: Path) -> ModuleType:
        if file not in self._loaded:
            if not file.is_relative_to(self._own):
                confinement.reachable(file)
            sources = (file, *(file.with_name(f"{name}.py") for name in self._imports(file) if name))
            if any(b"code_eval" in source.read_bytes() for source in sources if source.is_file()):
                self.stand_in_for_code_eval()
            self._loaded[file] = self._import(file)
        return self._loaded[file]

    def _modules(self) -> dict[str, ModuleType]:
        new = {name: sys.modules[name] for name in sys.modules.keys() - self._before}
        own = {name: module for name, module in new.items() if self.is_task_code(_file_of(module))}
        # A library need not be looked at again.
        self._before |= new.keys() - own.keys()
        return own

    def _drop_modules(self) -> None:
        from lm_eval.api import registry

        dropped = self._modules()
        for name in dropped:
            del sys.modules[name]
        # The harness refuses a name that is registered twice.
        of_metrics = (registry.higher_is_better_registry, registry.metric_agg_registry)
        for known in (registry.metric_registry, registry.aggregation_registry, registry.filter_registry):
            for alias in [
                alias for alias, item in known.items() if getattr(item, "__module__", 0) in dropped
            ]:
                for table in (known, *(of_metrics if known is registry.metric_registry else ())):
                    table._objs.pop(alias, None)


def hash_of(file: Path) -> str:
    """Line ends and a byte-order mark do not count."""
    data = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def imports_of(file: Path) -> list[str]:
    with suppress(SyntaxError, ValueError):
        return [name for name, _ in user_code.imports_in(ast.parse(file.read_bytes()))]
    return []


def _file_of(module: object) -> str | None:
    # Not getattr, which makes a lazy module import all that it has.
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else None


def _state_of(module: ModuleType) -> str:
    """The data in its variables, in their attributes and in their closures."""

    def state(value: Any, depth: int) -> object:
        if isinstance(value, _DATA):
            return value
        is_foreign = isinstance(value, type | FunctionType) and value.__module__ != module.__name__
        if not depth or is_foreign or (isinstance(value, ModuleType | Logger) and value is not module):
            return None
        members = dict(getattr(value, "__dict__", {}))
        if isinstance(value, FunctionType):
            with suppress(ValueError):
                members |= {"closure": [cell.cell_contents for cell in value.__closure__ or ()]}
            members |= {"defaults": value.__defaults__}
        return {name: state(item, depth - 1) for name, item in members.items() if not name.startswith("__")}

    return repr(state(module, 3))
