"""The `evalfleet` command. A subcommand's code is imported only when it is chosen."""

import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from importlib import import_module
from keyword import iskeyword

from evalfleet.commands.cli.arguments import build_parser
from evalfleet_api.errors import InvalidInputError, PermanentError, StoreRefusedError
from evalfleet_api.text import printable


class Exit(IntEnum):
    COMPLETE = 0
    FAILED = 1
    INVALID = 2
    GATE_FAILED = 3


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        # Values are left out, since those of a mistyped --model_args may hold a key.
        flags = [word for word in unknown if word.startswith("-")]
        parser.error(
            f"unrecognized arguments: {' '.join(re.split('[={]', word)[0] for word in flags or unknown)}"
        )
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Tables hold ± and the names of subsets, which not every locale has.
        sys.stdout.reconfigure(errors="backslashreplace")
    module = (
        f"evalfleet.commands.cli.{arguments.command.replace('-', '_')}{'_' * iskeyword(arguments.command)}"
    )
    return exit_code("evalfleet", lambda: import_module(module).main(arguments))


def exit_code(program: str, command: Callable[[], Exit | None]) -> int:
    """Runs a command, and turns its failure into a message and an exit code."""
    try:
        return int(command() or Exit.COMPLETE)
    except BrokenPipeError:
        # The pipe's reader has quit. Without this, Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FAILED
    except (PermanentError, OSError) as error:
        print(f"{program}: {printable(str(error))}", file=sys.stderr)
        return Exit.INVALID if isinstance(error, InvalidInputError | StoreRefusedError) else Exit.FAILED
    except KeyboardInterrupt:
        return Exit.FAILED
