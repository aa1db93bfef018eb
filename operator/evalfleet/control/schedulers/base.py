"""The interface between the external runner and a scheduler."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from evalfleet_api.schema import Settings

Chosen = TypeVar("Chosen", bound=Settings)

# stopping: the job was told to end, and may still write. stopped: somebody cancelled the job. absent: the
# scheduler answered normally, and knows no such job.
JobState = Literal[
    "queued", "running", "stopping", "succeeded", "failed", "stopped", "preempted", "timeout", "absent"
]


@dataclass(frozen=True)
class Job(Generic[Chosen]):
    # A unique name of at most 63 lower-case letters, digits and hyphens.
    name: str
    # The name prefix that all jobs of one launcher or bridge share, so that one command lists them.
    family: str
    # The job sees this folder under the same path. It holds `job.sh`, which the scheduler runs.
    folder: Path
    gpus: int
    # Paths are absolute. The values of environment variables are not stored, so a restart loses them.
    settings: Chosen
    id: str | None = None

    @property
    def script(self) -> Path:
        return self.folder / "job.sh"


@dataclass(frozen=True)
class JobReport:
    state: JobState
    # Why the job waits or how it ended, for the board.
    words: str | None = None
    # The job waits for resources, or for something that will not pass by itself.
    blocked: bool = False
    # The job has started, and the scheduler has suspended it.
    paused: bool = False


class Entry(NamedTuple):
    """A job as a scheduler lists it, in the scheduler's own words."""

    id: str
    name: str
    state: str
    reason: str = ""


class UnknownError(Exception):
    """A command hung, failed or printed something unreadable, so the state of its jobs is unknown."""


class SubmitError(Exception):
    """The scheduler refused a job. `lasting` is None if it is unclear whether a retry can work."""

    def __init__(self, words: str, *, lasting: bool | None) -> None:
        super().__init__(words)
        self.lasting = lasting


class Scheduler(Protocol[Chosen]):
    """Every call may raise UnknownError."""

    def check(self, settings: Chosen, gpus: int) -> None:
        """Raises InvalidInputError if such a job can never be submitted. It runs no scheduler command."""

    async def submit(self, job: Job[Chosen]) -> str:
        """Returns the job's id. Raises SubmitError, or UnknownError if the job may or may not exist."""

    async def find(self, job: Job[Chosen]) -> str | None:
        """The id of the job of exactly this name, in any state. None if there surely is none."""

    async def poll(self, jobs: Sequence[Job[Chosen]]) -> dict[str, JobReport | UnknownError]:
        """The status of each submitted job by name, fetched in as few commands as possible."""

    async def cancel(self, jobs: Sequence[Job[Chosen]]) -> None:
        """Cancels submitted jobs. A job that is already over is not an error."""

    async def log(self, job: Job[Chosen]) -> str:
        """The tail of the scheduler's own log of a job that ended without running its script, if any."""
        return ""
