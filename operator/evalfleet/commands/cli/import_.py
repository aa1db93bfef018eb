"""`evalfleet import`."""

import argparse
import sys

from evalfleet.commands.opencompass.converting import convert
from evalfleet.control.manifest import dump_yaml, read_small_file, refuse_harness_file
from evalfleet_api.text import one_line


def main(arguments: argparse.Namespace) -> None:
    if arguments.config.suffix.lower() != ".py":
        refuse_harness_file(arguments.config, read_small_file(arguments.config))
    converted = convert(arguments.config)
    notes = [one_line(str(note), 1000) for note in converted.notes]
    # The notes also go into the manifest as comments, so that they are not lost.
    print("".join(f"# {note}\n" for note in notes) + dump_yaml(converted.manifest), end="")
    if not sys.stdout.isatty():
        print("".join(f"{note}\n" for note in notes), end="", file=sys.stderr)
