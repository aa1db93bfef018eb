"""`evalfleet export`."""

import argparse
from collections.abc import Callable
from pathlib import Path

from evalfleet.commands import say
from evalfleet.commands.cli import Exit
from evalfleet.commands.experiments.locations import find_directory, open_location
from evalfleet.commands.export.lm_eval import files as lm_eval
from evalfleet.commands.export.reading import Launch, last_launch
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import printable

# Each writes under a path, and returns its main files and what it had to leave out.
_FORMATS: dict[str, Callable[[Launch, Path], tuple[list[Path], list[str]]]] = {"lm-eval": lm_eval.export}


def main(arguments: argparse.Namespace) -> Exit:
    if "://" in arguments.output:
        raise InvalidInputError("-o: name a path on this machine")
    launch = last_launch(find_directory(open_location(arguments.directory)))
    files, left_out = _FORMATS[arguments.format](launch, Path(arguments.output))
    for problem in launch.summary.problems:
        say(f"Incomplete: {problem}")
    for why in left_out:
        say(f"Left out: {why}")
    print(printable("\n".join(map(str, files))))
    return Exit.COMPLETE if launch.summary.complete and not left_out else Exit.FAILED
