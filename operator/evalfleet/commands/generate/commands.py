"""The reference page of the commands."""

import argparse
from collections.abc import Iterator

from evalfleet.commands.cli import arguments as command
from evalfleet.commands.plugin import arguments as plugin
from evalfleet_task import cli as task

_HEAD = """\
<!-- Generated from the commands' parsers by `make generate`. Do not edit. -->
# The commands, flag by flag

`--help` shows the same. A flag cannot be abbreviated.
"""


def command_files() -> dict[str, str]:
    return {"docs/reference/commands.md": "\n".join([_HEAD, *map(_section, commands())])}


def commands() -> Iterator[argparse.ArgumentParser]:
    for program in (command, plugin, task):
        parser = program.build_parser()
        below = [item for item in arguments_of(parser) if isinstance(item, argparse._SubParsersAction)]
        yield from below[0].choices.values() if below else [parser]


def arguments_of(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    # argparse has no public list of a parser's arguments, and its own help changes with Python's release.
    return [item for item in parser._actions if item.dest != "help" and item.help != argparse.SUPPRESS]


def _section(parser: argparse.ArgumentParser) -> str:
    rows = "".join(f"| `{_spelling(action)}` | {action.help or ''} |\n" for action in arguments_of(parser))
    words = " ".join(" ".join(filter(None, [parser.description, parser.epilog])).split())
    return f"## {parser.prog}\n\n{words}\n\n| Argument | Meaning |\n|---|---|\n{rows}"


def _spelling(action: argparse.Action) -> str:
    value = str(action.metavar or r"\|".join(action.choices or ()) or action.dest.upper())
    value = {0: "", "?": f"[{value}]", "+": f"{value}..."}.get(action.nargs, value)
    return f"{', '.join(action.option_strings)} {value}".strip()
