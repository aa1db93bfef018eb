"""Runs a scheduler's commands, with the site's overrides and time limits."""

import asyncio
import os
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Annotated, Literal

from pydantic import Field

from evalfleet.control.schedulers.base import JobState, UnknownError
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schedulers import Text
from evalfleet_api.schema import Settings
from evalfleet_api.text import one_line

_AT_ONCE = 4
_MAX_OUTPUT_BYTES = 32 * 2**20
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")

CallResult = Literal["ok", "failed", "timeout"]
# Called with the command's name in `commands`, its duration in seconds, and its result.
OnCall = Callable[[str, float, CallResult], None]


class Tools(Settings):
    """The administrator's settings for a scheduler's commands. An EvalRun cannot set any of them."""

    # Replaces whole commands. Placeholders such as {id} are filled in, and submit's options are appended.
    commands: dict[str, Annotated[list[Text], Field(min_length=1)]] = Field({})
    # Replaces the executable of every command that `commands` does not replace.
    executable: Text | None = None
    # Adds to or overrides the meanings of the scheduler's state names.
    states: dict[str, JobState] = Field({})
    timeout_seconds: float = Field(60, gt=0, le=3600)
    poll_seconds: float | None = Field(None, gt=0, le=3600)
    # How long a scheduler and the shared file system may disagree about a job.
    grace_seconds: float = Field(30, ge=0, le=3600)


@dataclass(frozen=True)
class Reply:
    program: str
    code: int
    out: str
    err: str

    @property
    def words(self) -> str:
        """The tail of the output, for error messages. The start may be a banner."""
        said = " ".join((self.err.strip() or self.out).split())[-400:]
        return f"{self.program}: {one_line(said, 400) or f'exit code {self.code}, and no output'}"


class CommandLine:
    def __init__(
        self, usual: Mapping[str, Sequence[str]], tools: Tools, on_call: OnCall = lambda *_: None
    ) -> None:
        """`usual` holds the scheduler's default commands, in the form of `tools.commands`."""
        if unknown := sorted(tools.commands.keys() - usual.keys()):
            raise InvalidInputError(f"commands.{unknown[0]}: unknown command; there are {', '.join(usual)}")
        own = {name: [tools.executable or words[0], *words[1:]] for name, words in usual.items()}
        self._commands = own | tools.commands
        self._tools = tools
        self._on_call = on_call
        self._slots = asyncio.Semaphore(_AT_ONCE)

    def has(self, command: str) -> bool:
        return shutil.which(self._commands[command][0]) is not None

    def require(self, *commands: str) -> None:
        for command in commands:
            if not self.has(command):
                program = self._commands[command][0]
                raise InvalidInputError(
                    f"{program} is not on PATH; run this where the scheduler's commands are"
                )

    def meaning(self, word: str, usual: Mapping[str, JobState]) -> JobState | None:
        """Translates one of the scheduler's state names, ignoring case."""
        states = {name.casefold(): state for name, state in (*usual.items(), *self._tools.states.items())}
        return states.get(word.casefold())

    async def call(
        self, command: str, *more: str, env: Mapping[str, str] | None = None, **values: str
    ) -> Reply:
        """Runs a command without a shell. Raises UnknownError if it cannot start or times out."""

        def fill(word: str) -> str:
            return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), word)

        words = [*map(fill, self._commands[command]), *more]
        async with self._slots:
            began = time.monotonic()
            result: CallResult = "failed"
            try:
                reply = await _run(words, env, self._tools.timeout_seconds)
                result = "failed" if reply.code else "ok"
            except TimeoutError:
                result = "timeout"
                raise UnknownError(f"{words[0]} gave no answer in {self._tools.timeout_seconds:g}s") from None
            except OSError as error:
                raise UnknownError(f"{words[0]} could not be run: {error.strerror}") from None
            finally:
                self._on_call(command, time.monotonic() - began, result)
        return reply


async def _run(words: Sequence[str], env: Mapping[str, str] | None, timeout: float) -> Reply:
    # Output goes to files, since a daemon that the command leaves behind would hold a pipe open for ever.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = await asyncio.create_subprocess_exec(
            *words, stdin=asyncio.subprocess.DEVNULL, stdout=out, stderr=err, env=env, start_new_session=True
        )
        try:
            # Not wait_for, which in Python 3.11 swallows a cancellation that comes as the command ends.
            async with asyncio.timeout(timeout):
                code = await process.wait()
        except BaseException:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
        return Reply(os.path.basename(words[0]), code, _text(out), _text(err))  # noqa: PTH119


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return _COLOURS.sub("", file.read(_MAX_OUTPUT_BYTES).decode(errors="replace"))


def as_options(chosen: Mapping[str, str | int | None]) -> list[str]:
    """Uses --name=value, so that a value with a leading dash is not read as an option."""
    return [
        f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in chosen.items()
        if value is not None
    ]
