"""The EvalTask resource: one piece of a run's work, and its attempts."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from evalfleet_api.meta import Conditions, Metadata
from evalfleet_api.pods import PodSettings
from evalfleet_api.schedulers import RunnerSettings
from evalfleet_api.schema import Record
from evalfleet_api.stages import DEFAULT_LOAD_TIMEOUT_SECONDS, DEFAULT_STALL_TIMEOUT_SECONDS, RunnerType
from evalfleet_api.states import TaskState
from evalfleet_api.work import Work


class TaskRunner(Record):
    """The run's runner settings, resolved for this task."""

    type: RunnerType = Field(description="What runs the attempts.")
    bridge: str | None = Field(None, description="The bridge that takes the task.")
    settings: RunnerSettings | None = Field(None, description="The block of the runner's type.")
    retry: int = Field(ge=0, description="How many failed attempts are followed by another.")
    stall_timeout_seconds: int = Field(
        DEFAULT_STALL_TIMEOUT_SECONDS,
        ge=0,
        description="How long an attempt may make no progress; 0: for ever.",
    )
    load_timeout_seconds: int = Field(
        DEFAULT_LOAD_TIMEOUT_SECONDS,
        ge=0,
        description="How long it may load, plan or summarise; 0: for ever.",
    )
    worker_pools: dict[str, int] = Field(
        description="The pools of workers that the task needs a place in, with the size of each."
    )
    max_gpus: int | None = Field(None, alias="maxGPUs", description="The most GPUs of the run at once.")
    claim_name: str | None = Field(None, description="The claim that holds the run's files.")
    cache_claim_name: str | None = Field(None, description="The claim that keeps downloads from the Hub.")
    pod: PodSettings | None = None
    header_values: list[str] | None = Field(
        None, description="The values of the endpoints' headers, for a process's environment. Pods have env."
    )


class EvalTaskSpec(Work):
    """A plan id and ranges, and where to run them. The run controller writes it."""

    position: int = Field(0, description="Among a stage's tasks, the lowest starts first.")
    gpus: int = Field(0, ge=0, description="The GPUs that an attempt asks for.")
    computes: bool = Field(False, description="Whether the task runs a model itself, and so keeps CPUs busy.")
    runner: TaskRunner


# Waiting: no attempt is submitted. Queued: an attempt is submitted, and has no process yet.
TaskPhase = Literal["Waiting", "Queued", "Running", "Succeeded", "Failed"]
# Died: the attempt was killed, or crashed without reporting an error.
Ending = Literal["Failed", "Died", "Stalled", "Interrupted"]

# The reasons that need no attention. Any other reason counts as trouble.
_ORDINARY = (None, "Starting", "WaitingForWorker", "WaitingForGPU", "Running", "Succeeded")


class EvalTaskStatus(Record):
    """How far the task has come."""

    observed_generation: int = Field(-1, description="The generation of the spec that this describes.")
    conditions: Conditions = []
    phase: TaskPhase = Field("Waiting", description="Waiting for its turn, Queued by the scheduler, and on.")
    reason: str | None = Field(None, description="What is happening or what went wrong, as one word.")
    message: str | None = Field(None, description="The same in words.")
    attempt: int = Field(1, description="The number of the current attempt, or of the next while waiting.")
    failures: int = Field(0, description="Attempts that failed. Evictions are not among them.")
    last_error: str | None = Field(None, description="How the attempt before this one ended.")
    last_ending: Ending | None = Field(None, description="How the last attempt that went wrong ended.")
    not_before: datetime | None = Field(None, description="The next attempt waits until then.")
    process: str | None = Field(None, description="The attempt's pod, process id or job id.")
    progress: str | None = Field(None, description="Requests answered or rows graded, of the task's total.")
    gpus: int = Field(0, description="The GPUs that the running attempt holds.")
    state: TaskState | None = None
    state_time: datetime | None = Field(None, description="When the state was read.")
    retry_time: datetime | None = Field(None, description="When the attempt before this one ended.")
    start_time: datetime | None = Field(None, description="When the current attempt began to run.")
    completion_time: datetime | None = Field(None, description="When the task ended.")

    @property
    def active(self) -> bool:
        return self.phase in ("Queued", "Running")

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def current_state(self) -> TaskState | None:
        """None if the state is still that of an earlier attempt, which is kept only for its counts."""
        earlier = self.retry_time and self.state_time and self.state_time <= self.retry_time
        return None if earlier else self.state

    @property
    def stalled(self) -> bool:
        return self.phase == "Running" and self.reason == "Stalled"

    @property
    def in_trouble(self) -> bool:
        return self.reason not in _ORDINARY


class EvalTask(Record):
    """One piece of an EvalRun's work. The operator makes these; a deleted one is made again."""

    kind: Literal["EvalTask"] = "EvalTask"
    metadata: Metadata
    spec: EvalTaskSpec
    status: EvalTaskStatus = Field(default_factory=EvalTaskStatus)
