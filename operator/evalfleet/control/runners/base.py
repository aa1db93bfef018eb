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
# Why an attempt is queued while nothing is known to hold it up.
STARTING = "Starting"

# Every pass asks for the name of every open task's attempt, which takes a hash.
_attempt_name = lru_cache(maxsize=16384)(names.attempt_name)


@dataclass(frozen=True)
class Attempt:
    task: EvalTask
    name: str

    @classmethod
    def current(cls, task: EvalTask) -> Self:
        """The attempt that is out, or for a waiting task the next."""
        return cls(task, _attempt_name(task.metadata.name, task.metadata.uid, task.status.attempt))

    def file(self, root: str, *, dry_run: bool = False) -> TaskFile:
        """What the attempt's process is handed. Relative paths start at `root`."""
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
    # Where that is not what the task asked for.
    gpus: int | None = None


@dataclass(frozen=True)
class Ended:
    exit_code: int | None
    # What the scheduler knows beyond the exit code, such as "it ran out of memory".
    cause: str | None = None
    # It was taken away (evicted, preempted, deleted) through no fault of its own.
    disrupted: bool = False
    process: str | None = None
    # It never came to be, and nothing says why.
    lost: bool = False


Observation = Queued | Running | Ended


@dataclass(frozen=True)
class Output:
    """The end of what an attempt has written. It is untrusted."""

    state: TaskState | None = None
    last_line: str | None = None
    # False if it could not be fetched, which says nothing of the attempt.
    readable: bool = True


@dataclass(frozen=True)
class Pace:
    """How often the states of running attempts are read. Each read may cost two writes of a status."""

    # Between two reads of one attempt, at least.
    interval_seconds: float
    # Of all attempts together, at most.
    reads_per_second: float


class NotNowError(Exception):
    """The scheduler refused an attempt that it may take later, as when a quota is used up."""


class Runner(Protocol):
    @property
    def pace(self) -> Pace: ...

    def takes(self, task: EvalTask) -> bool: ...

    def claim_gpus(self, attempt: Attempt) -> bool:
        """Sets GPUs aside for a submission that follows at once. True where a scheduler does the queueing."""

    async def submit(self, attempt: Attempt, *, company: int) -> Queued | Running:
        """Start an attempt under its name. Raises NotNowError, or PermanentError if it can never start.

        `company` is how many of the run's tasks will compute at once, for a runner that shares out CPUs.
        """

    async def poll(self, attempts: Sequence[Attempt]) -> dict[str, Observation]:
        """By name. Only an attempt that surely does not exist is left out: when in doubt, raise."""

    async def read(self, attempt: Attempt, *, ended: bool) -> Output: ...

    async def cancel(self, attempt: Attempt) -> None:
        """Ask an attempt to save its answers and stop. One that is absent or over is no error."""
