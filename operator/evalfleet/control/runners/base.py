"""The contract of a runner: submit, poll in a batch, read state records, cancel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol, Self

from evalfleet.control import names
from evalfleet_api.evaltask import EvalTask
from evalfleet_api.states import TaskState
from evalfleet_api.work import ClusterRun, TaskFile, Work

KILLED = "it was killed, perhaps for lack of memory"
# The reason of a queued attempt that has no known obstacle.
STARTING = "Starting"

# Cached, because every pass needs the attempt name of every open task, and each takes a hash.
_attempt_name = lru_cache(maxsize=16384)(names.attempt_name)


@dataclass(frozen=True)
class Attempt:
    task: EvalTask
    name: str

    @classmethod
    def current(cls, task: EvalTask) -> Self:
        """The task's active attempt, or the next one if the task is waiting."""
        return cls(task, _attempt_name(task.metadata.name, task.metadata.uid, task.status.attempt))

    def file(self, root: str, *, dry_run: bool = False) -> TaskFile:
        """The task file for the attempt's process. Relative paths start at `root`."""
        spec = self.task.spec
        work = {field: getattr(spec, field) for field in Work.model_fields}
        will_retry = self.task.status.failures < spec.runner.retry and not dry_run
        namespace, owner = self.task.metadata.namespace, self.task.metadata.controller
        run = ClusterRun(namespace=namespace, uid=owner.uid if owner else spec.plan) if namespace else None
        return TaskFile(
            **work, name=self.name, root=root, will_retry=will_retry, dry_run=dry_run, cluster_run=run
        )


@dataclass(frozen=True)
class Queued:
    """Submitted, and not yet running."""

    reason: str = STARTING
    message: str = "starting"
    process: str | None = None


@dataclass(frozen=True)
class Running:
    process: str
    # The GPUs that the attempt really has, if that differs from the task's request.
    gpus: int | None = None


@dataclass(frozen=True)
class Ended:
    exit_code: int | None
    # What the scheduler knows beyond the exit code, such as "it ran out of memory".
    cause: str | None = None
    # The attempt was evicted, preempted or deleted through no fault of its own.
    disrupted: bool = False
    process: str | None = None
    # The attempt never started, for no known reason.
    lost: bool = False


Observation = Queued | Running | Ended


@dataclass(frozen=True)
class Output:
    """The end of what an attempt has written. It is untrusted."""

    state: TaskState | None = None
    last_line: str | None = None
    # False if the output could not be fetched, which says nothing about the attempt's health.
    readable: bool = True


@dataclass(frozen=True)
class Pace:
    """How often the states of running attempts are read. Each read may cost two writes of a status."""

    # The least time between two reads of one attempt.
    interval_seconds: float
    # The limit for all attempts together.
    reads_per_second: float


class NotNowError(Exception):
    """The scheduler refused an attempt that it may take later, as when a quota is used up."""


class Runner(Protocol):
    @property
    def pace(self) -> Pace: ...

    def takes(self, task: EvalTask) -> bool: ...

    def claim_gpus(self, attempt: Attempt) -> bool:
        """Reserves GPUs for the `submit` that follows. Always True if a scheduler does the queueing."""

    async def submit(self, attempt: Attempt, *, peers: int) -> Queued | Running:
        """Starts an attempt under its name. Raises NotNowError, or PermanentError if it can never start.

        `peers` is how many of the run's tasks will compute at once, for a runner that shares out CPUs.
        """

    async def poll(self, attempts: Sequence[Attempt]) -> dict[str, Observation]:
        """Observations by name. Leaves out only attempts that surely do not exist, and raises if unsure."""

    async def read(self, attempt: Attempt, *, ended: bool) -> Output: ...

    async def cancel(self, attempt: Attempt) -> None:
        """Asks an attempt to save its answers and stop. A missing or finished attempt is not an error."""
