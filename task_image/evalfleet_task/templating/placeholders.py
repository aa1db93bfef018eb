"""Placeholders of other template languages, which Jinja would pass on as text.

Prompts also hold LaTeX, JSON and code, so only one that names a column of the row is taken for a mistake.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import Environment

_FOREIGN = re.compile(
    r"""
    # Python's format and f-strings, the shell's ${name}, Ruby's #{name}. LaTeX's braces follow a command,
    # another argument, ^ or _, or are escaped.
    (?<![A-Za-z]{2})(?<![}^_\\]) [$#]?\{ (?P<braced>[^{}:!\n]{1,100}) (?:![rsa])? (?::[-+<>^.,\d]*[sdfg%]?)? }
    # One letter after $ starts a formula.
    | \$ (?P<dollar>[^\W\d]\w{1,100}+) (?!\$)
    | %\( (?P<percent>[^()\n]{1,100}) \) [-.\d]*[sdrf]
    | <%= (?P<tag>[^%\n]{1,100}) %>
    """,
    re.VERBOSE,
)
# Such as choices[0], row["question"] or question.strip().
_PATH = re.compile(r"""(\w+)(?:\.(\w+)|\[["']?([^]"']+)["']?])[\w.\[\]()"']*""")


class Placeholder(NamedTuple):
    text: str
    name: str


def foreign_placeholders(source: str, environment: Environment) -> Iterator[Placeholder]:
    """Yields a placeholder once for each column that it may name. Raw blocks are skipped."""
    previous = ""
    for _, kind, text in environment.lex(source):
        if kind == "data" and previous != "raw_begin":
            for found in _FOREIGN.finditer(text):
                inner = found[found.lastgroup or 0].strip()
                path = _PATH.fullmatch(inner)
                for name in filter(None, [inner, *(path.groups() if path else ())]):
                    yield Placeholder(found[0], name)
        previous = kind
