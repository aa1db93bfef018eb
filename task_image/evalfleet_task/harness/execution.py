"""Tasks that execute what a model wrote. They need consent, and that part of them runs in the sandbox."""

import json
import math
import os
import pickle
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.scorers import Scorer
from evalfleet_task.harness.scanning import Scanner
from evalfleet_task.scorers.code.scorer import CodeScorer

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
        return CodeEval(self._scorer(_PROGRAM_SECONDS))

    def sandboxed(self, function: Any, scanner: Scanner) -> Callable[..., Any]:
        """The function as one that runs in the sandbox, which gets a copy of the task's files."""
        files, home = scanner.files, scanner.home_of(function)
        if home is None:
            raise InvalidInputError(
                "what runs the model's code is no function of the task's own files; call it from one"
            )
        (file, name), top = home, os.path.commonpath([path.parent for path in files])
        sources = {os.path.relpath(path, top): path.read_bytes() for path in files}
        scorer = self._scorer(_FUNCTION_SECONDS, _FUNCTION_MEMORY_MIB)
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
