"""The reference page of the commands."""

import argparse
from collections.abc import Iterator

from evalfleet import cli
from evalfleet.plugin import arguments

_HEAD = """\
<!-- Generated from the commands' parsers by `make generate`. Do not edit. -->
# The commands, flag by flag

`--help` shows the same. Runners launch [`evalfleet-task`](architecture.md#one-task-by-itself).
"""


def command_files() -> dict[str, str]:
    parsers = (cli.build_parser(), arguments.build_parser())
    return {"docs/commands.md": "\n".join([_HEAD, *(text for item in parsers for text in _sections(item))])}


def _sections(parser: argparse.ArgumentParser) -> Iterator[str]:
    # argparse has no public list of a parser's arguments, and its own help changes with Python's release.
    actions = [item for item in parser._actions if item.dest != "help" and item.help != argparse.SUPPRESS]
    for action in actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                yield from _sections(inner)
            return
    rows = "".join(f"| `{_spelling(action)}` | {action.help or ''} |\n" for action in actions)
    words = " ".join(" ".join(filter(None, [parser.description, parser.epilog])).split())
    yield f"## {parser.prog}\n\n{words}\n\n| Argument | Meaning |\n|---|---|\n{rows}"


def _spelling(action: argparse.Action) -> str:
    value = str(action.metavar or r"\|".join(action.choices or ()) or action.dest.upper())
    value = {0: "", "?": f"[{value}]", "+": f"{value}..."}.get(action.nargs, value)
    return f"{', '.join(action.option_strings)} {value}".strip()
