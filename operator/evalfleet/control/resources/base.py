"""The interface through which the controllers read and write EvalRuns and EvalTasks."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from evalfleet_api.evalrun import EvalRun, EvalRunStatus
from evalfleet_api.evaltask import EvalTask, EvalTaskStatus


class RunKey(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class StaleError(Exception):
    """A write was based on a resource that has changed since. The next pass decides again."""


class RefusedError(OSError):
    """A task cannot be created until somebody changes the cluster."""


class Resources(Protocol):
    """Reads come from memory, and include every write that was made through this object."""

    # Called after each successful write, with the resource as it was and its new status.
    on_run_write: Callable[[EvalRun, EvalRunStatus], None] = staticmethod(lambda *_: None)
    on_task_write: Callable[[EvalTask, EvalTaskStatus], None] = staticmethod(lambda *_: None)

    def run(self, key: RunKey) -> EvalRun | None: ...

    def runs(self, namespace: str) -> Iterable[EvalRun]: ...

    def tasks(self, key: RunKey) -> Sequence[EvalTask]:
        """The tasks whose owner has this name. An earlier run of the same name may own some."""

    async def create_task(self, task: EvalTask) -> None: ...

    async def delete_task(self, task: EvalTask) -> None:
        """The task stays, marked as deleting, until its attempts have stopped."""

    async def set_run_status(self, run: EvalRun, status: EvalRunStatus) -> None: ...

    async def set_task_status(self, task: EvalTask, status: EvalTaskStatus) -> None: ...


def key_of(run: EvalRun) -> RunKey:
    return RunKey(run.metadata.namespace, run.metadata.name)


def run_key_of(task: EvalTask) -> RunKey:
    owner = task.metadata.controller
    return RunKey(task.metadata.namespace, owner.name if owner else task.metadata.name)


def about(key: RunKey, task: EvalTask | None = None) -> dict[str, str | None]:
    """The run's and the task's fields for a structured log record."""
    return {"namespace": key.namespace, "run": key.name, "task": task.metadata.name if task else None}
