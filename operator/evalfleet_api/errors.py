"""Failures, typed by what should happen next. Any other exception is worth a retry."""

from enum import IntEnum


class PermanentError(Exception):
    """Trying again would fail the same way. The message says what to change."""


class InvalidInputError(PermanentError):
    """The manifest, or a file that it names, is wrong."""


class RunRefusedError(InvalidInputError):
    """A bridge will not or cannot do what the manifest asks, so the whole run has no point."""


class TaskExit(IntEnum):
    """Exit codes of `evalfleet-task`: the one signal that every scheduler passes on."""

    OK = 0
    RETRY = 1
    INVALID = 2
    PERMANENT = 4
    INTERRUPTED = 143
