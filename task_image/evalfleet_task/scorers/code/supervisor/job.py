"""What the task and the supervisor tell each other, as a line of JSON each way."""

from typing import Literal, NamedTuple

Status = Literal[
    "passed", "failed", "exited", "crashed", "killed", "timeout", "memory", "output", "files", "processes"
]

MIB = 2**20
MAX_OUTPUT = 16 * MIB
MAX_FILE = 16 * MIB
MAX_FOLDER = 64 * MIB
MAX_FILES = 1000
MAX_OPEN_FILES = 256
# With threads.
MAX_PROCESSES = 64
# The time on the clock that a program gets for each second of CPU time.
CLOCK_FACTOR = 3


class Job(NamedTuple):
    # These run in order, and then the tests, with the same globals.
    pieces: list[str]
    tests: str
    seconds: float
    memory: int
    # It is made for the program, and removed after it.
    folder: str
    # Shared libraries that Python may load, wherever they are.
    libraries: list[str]
    # The protections without which the program must not start.
    required: list[str]
    # Of namespaces, landlock, seccomp and listener: those to do without, as on a system that lacks them.
    without: list[str]


class Verdict(NamedTuple):
    status: Status
    error: str | None = None
    # The line of the tests at which it failed.
    test: str | None = None
