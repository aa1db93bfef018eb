"""What the job runner needs of a scheduler."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, Protocol, TypeVar

from evalfleet_api.schema import Settings

Chosen = TypeVar("Chosen", bound=Settings)

# stopping: it has been told to end, and may still write. stopped: somebody cancelled it.
# absent: the scheduler answered well, and knows no such job.
JobState = Literal[
    "queued", "running", "stopping", "succeeded", "failed", "stopped", "preempted", "timeout", "absent"
]


@dataclass(frozen=True)
class Job(Generic[Chosen]):
    # Lower-case letters, digits and hyphens, at most 63. No other job has it.
    name: str
    # The start of the names of all jobs of one launcher or bridge, by which they can be listed together.
    family: str
    # Its own folder, which the job sees under the same path. It holds `job.sh`, which does the rest.
    folder: Path
    gpus: int
    # Paths in them are absolute. After a restart, the values of variables are no longer there.
    settings: Chosen
    id: str | None = None

    @property
    def script(self) -> Path:
        return self.folder / "job.sh"


@dataclass(frozen=True)
class Sighting:
    state: JobState
    # Why it waits or how it ended, for the board.
    words: str | None = None
    # The wait will not pass by itself, or is for resources.
    blocked: bool = False
    # It has run, and the scheduler has frozen it for now.
    paused: bool = False


class UnknownError(Exception):
    """The command hung, failed or answered something unreadable. That says nothing of any job."""


class SubmitError(Exception):
    """The scheduler said no. `lasting` is None where its words do not tell whether it will again."""

    def __init__(self, words: str, *, lasting: bool | None) -> None:
        super().__init__(words)
        self.lasting = lasting


class Scheduler(Protocol[Chosen]):
    """Every call may raise UnknownError."""

    def check(self, settings: Chosen, gpus: int) -> None:
        """Raises InvalidInputError if such a job can never be submitted. It asks the scheduler nothing."""

    async def submit(self, job: Job[Chosen]) -> str:
        """Gives the job's id. Raises SubmitError; or UnknownError if the job may or may not exist."""

    async def find(self, job: Job[Chosen]) -> str | None:
        """The id of the job of exactly this name, in any state. None if there surely is none."""

    async def look(self, jobs: Sequence[Job[Chosen]]) -> dict[str, Sighting | UnknownError]:
        """By name, for jobs with ids, in as few commands as it can."""

    async def cancel(self, jobs: Sequence[Job[Chosen]]) -> None:
        """For jobs with ids. One that is over is no error."""

    async def log(self, job: Job[Chosen]) -> str:
        """The end of what the scheduler kept of a job that ended without running its script."""
