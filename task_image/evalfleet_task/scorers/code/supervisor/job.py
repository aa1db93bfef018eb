"""The messages between the task and the supervisor: one line of JSON each way."""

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
# Threads count as processes.
MAX_PROCESSES = 64
# The wall-clock seconds that a program gets for each second of CPU time.
CLOCK_FACTOR = 3


class Job(NamedTuple):
    # The pieces and then the tests run in order, with the same globals.
    pieces: list[str]
    tests: str
    seconds: float
    memory: int
    # The supervisor creates this folder for the program, and removes it afterwards.
    folder: str
    # Shared libraries that Python may load, wherever they are.
    libraries: list[str]
    # The protections without which the program must not start.
    required: list[str]
    # The mechanisms to switch off, among namespaces, landlock, seccomp and listener.
    without: list[str]


class Verdict(NamedTuple):
    status: Status
    error: str | None = None
    # The line of the tests at which the program failed.
    test: str | None = None
    # The text that a program which passed has left in its variable `__result__`.
    result: str | None = None
