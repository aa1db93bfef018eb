"""The Code scorer: a reply is right if the row's tests run to their end."""

import logging
import math
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.scorers import Scorer
from evalfleet_store.confinement import require_code_allowed
from evalfleet_task.scorers.base import Grade, Reference, TextScorer, UnusableRowError
from evalfleet_task.scorers.code.extraction import extract
from evalfleet_task.scorers.code.sandbox import PROTECTIONS, Sandbox, SandboxError
from evalfleet_task.scorers.code.supervisor.job import MIB
from evalfleet_task.scorers.code.syntax import problem_with_tests, unix_lines

log = logging.getLogger(__name__)

DEFAULT_SECONDS = 10
DEFAULT_MEMORY_MIB = 1024
MAX_WORKERS = 32
# A container sees its own cgroup here.
_GROUP = Path("/sys/fs/cgroup")


def usable_workers(memory: int, group: Path = _GROUP) -> int:
    """One worker for each core, within a container's limits and half of the memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [MAX_WORKERS, cores, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // (2 * memory)]
    # Without a limit, the file holds "max", which raises ValueError.
    with suppress(OSError, ValueError):
        quota, period = map(int, (group / "cpu.max").read_text().split())
        limits.append(math.ceil(quota / period))
    with suppress(OSError, ValueError):
        limits.append(int((group / "memory.max").read_text()) // (2 * memory))
    return max(1, min(limits))


class CodeScorer(TextScorer):
    # start: the beginning of the program, which a reply may continue or write again.
    inputs: ClassVar[Mapping[str, str]] = {"start": ""}

    def __init__(self, settings: Scorer) -> None:
        super().__init__(settings)
        memory = settings.memory_mib or DEFAULT_MEMORY_MIB
        self.workers = usable_workers(memory * MIB)
        self.sandbox = Sandbox(settings.timeout_seconds or DEFAULT_SECONDS, memory)
        self._is_proved = False
        self._proving = threading.Lock()

    def require_ready(self) -> None:
        if not self.settings.allow_execution:
            raise InvalidInputError(
                "scorer.allowExecution: the Code scorer runs programs that a model wrote; "
                "to allow that, give the dataset `scorer: {allowExecution: true}`"
            )
        require_code_allowed()
        with self._proving:
            if self._is_proved:
                return
            try:
                self.sandbox.prove()
            except SandboxError as error:
                raise InvalidInputError(
                    f"scorer: code cannot be graded here, as {error}; check scorer.timeoutSeconds and "
                    "scorer.memoryMiB, and that TMPDIR can be written to"
                ) from error
            self._is_proved = True
        in_force = ", ".join(self.sandbox.protections) or "none"
        log.info("Code runs %d at a time, with these protections: %s", self.workers, in_force)

    def warnings(self) -> list[str]:
        self.require_ready()
        missing = [
            f"{danger} ({name})"
            for name, danger in PROTECTIONS.items()
            if name not in self.sandbox.protections
        ]
        return (
            [f"this system's sandbox lacks protections, so code can {', '.join(missing)}"] if missing else []
        )

    def close(self) -> None:
        self.sandbox.closed.set()

    def prepare(self, reference: Reference) -> Reference:
        start, tests = reference.inputs.get("start", ""), unix_lines(reference.gold)
        if not isinstance(start, str):
            raise UnusableRowError("it must be text; name the start of the program", "scorer.inputs.start")
        if problem := problem_with_tests(tests):
            raise UnusableRowError(problem)
        return replace(reference, gold=tests, inputs={"start": unix_lines(start)})

    def grade(self, output: str, reference: Reference) -> Grade:
        self.require_ready()
        program = extract(output, reference.inputs.get("start", ""), reference.gold)
        if program is None:
            return self.unparsed()
        verdict = self.sandbox.run(program, reference.gold)
        details = {name: value for name, value in verdict._replace(result=None)._asdict().items() if value}
        whole = "\n\n".join(piece.strip("\n") for piece in program)
        return Grade(whole, {"accuracy": int(verdict.status == "passed")}, details)
