"""Tasks that execute what a model wrote. They need consent, and that part of them runs in the sandbox."""

import dis
import inspect
import json
import math
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.scorers import Scorer
from evalfleet_task.scorers.code.scorer import CodeScorer

_RUNNING_PACKAGES = {"subprocess", "multiprocessing", "runpy", "code", "timeit", "doctest", "pty"}
_RUNNING_IN_OS = {"system", "popen", "fork", "execv", "execvp", "spawnv", "posix_spawn"}
# That of the Hub's code_eval for one program, and ours for one call of a task's function.
_PROGRAM_SECONDS, _FUNCTION_SECONDS = 3, 60
_FUNCTION_MEMORY_MIB = 4096
_CALLER = Path(__file__).with_name("sandboxed_call.py")


class SandboxedCallError(Exception):
    """A task's function gave no result in the sandbox."""


class Executor:
    def __init__(self, settings: Scorer) -> None:
        self._settings = settings
        self._scorers: dict[int, CodeScorer] = {}
        self.has_code_eval = False

    def require_allowed(self, why: str) -> None:
        if not self._settings.allow_execution:
            raise InvalidInputError(
                f"{why}, so it may run programs that a model wrote; to allow that in evalfleet's sandbox, "
                "give the dataset `scorer: {allowExecution: true}`"
            )

    @property
    def workers(self) -> int:
        return min((scorer.workers for scorer in self._scorers.values()), default=1)

    def code_eval(self) -> "CodeEval":
        self.require_allowed("it uses code_eval")
        self.has_code_eval = True
        return CodeEval(self._scorer(_PROGRAM_SECONDS))

    def sandboxed(self, function: Any, files: Sequence[Path]) -> Callable[..., Any]:
        """The function as one that runs in the sandbox, which gets a copy of the task's `files`."""
        module = getattr(getattr(function, "func", function), "__globals__", {})
        name = next((name for name, value in module.items() if value is function), None)
        if name is None:
            raise InvalidInputError("what runs the model's code is not a plain function of its file")
        scorer, file = (
            self._scorer(_FUNCTION_SECONDS, _FUNCTION_MEMORY_MIB),
            Path(module["__file__"]).resolve(),
        )
        top = os.path.commonpath([path.parent for path in (file, *files)])
        sources = {os.path.relpath(path, top): path.read_bytes() for path in (file, *files)}
        caller = _CALLER.read_text(encoding="utf-8")

        @wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            given = pickle.dumps((sources, os.path.relpath(file, top), name, arguments, options))
            verdict = scorer.sandbox.run([caller, f"__result__ = call({given!r})"], "")
            if verdict.status == "passed" and verdict.result is not None:
                return json.loads(verdict.result)
            # The harness tries a metric with keywords first, and without them after a TypeError.
            kind = TypeError if (verdict.error or "").startswith("TypeError") else SandboxedCallError
            raise kind(f"{name} ended in the sandbox with: {verdict.error or verdict.status}")

        return call

    def warnings(self) -> list[str]:
        return list(dict.fromkeys(words for scorer in self._scorers.values() for words in scorer.warnings()))

    def close(self) -> None:
        for scorer in self._scorers.values():
            scorer.close()

    def _scorer(self, seconds: int, memory_mib: int | None = None) -> CodeScorer:
        if seconds not in self._scorers:
            given = self._settings
            limits = {
                "timeout_seconds": given.timeout_seconds or seconds,
                "memory_mib": given.memory_mib or memory_mib,
            }
            scorer = CodeScorer(given.model_copy(update=limits))
            scorer.require_ready()
            self._scorers[seconds] = scorer
        return self._scorers[seconds]


class CodeEval:
    """Stands for the Hub's metric code_eval, which would run each program with this process's rights."""

    def __init__(self, scorer: CodeScorer) -> None:
        self._sandbox = scorer.sandbox

    def compute(
        self, *, predictions: Sequence[Sequence[str]], references: Sequence[str], **options: Any
    ) -> tuple[dict[str, float], dict[int, list[tuple[int, dict[str, Any]]]]]:
        results: dict[int, list[tuple[int, dict[str, Any]]]] = {}
        for row, (programs, tests) in enumerate(zip(predictions, references, strict=True)):
            for number, program in enumerate(programs):
                status = self._sandbox.run([f"{program}\n{tests}"], "").status
                verdict = {"task_id": row, "completion_id": number, "passed": status == "passed"}
                results.setdefault(row, []).append((number, verdict | {"result": status}))
        counts = [(len(own), sum(not verdict["passed"] for _, verdict in own)) for own in results.values()]
        chances = {
            f"pass@{k}": sum(1 - math.comb(wrong, k) / math.comb(tried, k) for tried, wrong in counts)
            / len(counts)
            for k in options.get("k", (1, 10, 100))
            if all(tried >= k for tried, _ in counts)
        }
        return chances, results


def executes(start: object, is_task_code: Callable[[str | None], bool]) -> bool:
    """Whether a function or class of a task, or task code that it names, can run text or start a process.

    Many tasks do so without saying `unsafe_code`.
    """
    left, seen = [start], set()
    while left:
        item = left.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, partial):
            left += [item.func, *item.args, *item.keywords.values()]
        elif isinstance(item, type):
            left += [value for kind in item.__mro__ for value in vars(kind).values()]
        elif isinstance(item, dict | list | tuple):
            left += filter(callable, item.values() if isinstance(item, dict) else item)
        elif inner := inspect.getattr_static(item, "__wrapped__", None) or _function_of(item):
            left.append(inner)
        if isinstance(item, FunctionType) and is_task_code(item.__code__.co_filename):
            for named in _named_by(item.__code__, item.__globals__):
                if named in (exec, eval, os.system) or _package_of(named) in _RUNNING_PACKAGES:
                    return True
                left.append(named)
    return False


def _function_of(item: object) -> object:
    return item.__func__ if inspect.ismethod(item) or isinstance(item, staticmethod | classmethod) else None


def _package_of(value: object) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(name).partition(".")[0]


def _named_by(code: CodeType, module: dict[str, Any]) -> Iterator[object]:
    """The functions, classes and modules that the code refers to."""
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            yield ModuleType(step.argval)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            value = module.get(step.argval, {"exec": exec, "eval": eval}.get(step.argval))
            if value is os and not _RUNNING_IN_OS.isdisjoint(code.co_names):
                yield os.system
            elif isinstance(value, ModuleType):
                members = (vars(value).get(name) for name in code.co_names)
                yield from (value, *filter(inspect.isroutine, members))
            elif callable(value) or isinstance(value, dict | list | tuple):
                yield value
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _named_by(inner, module)
