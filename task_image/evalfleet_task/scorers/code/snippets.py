"""Makes parsable source from text that may have prose or a truncated statement among its code."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from evalfleet_task.scorers.code import syntax

_MAX_REPAIRS = 100
_AT_THE_MARGIN = re.compile(r"[^\s#)\]}]")


@dataclass(frozen=True)
class Snippet:
    lines: Sequence[str]
    statements: Sequence[ast.stmt]
    # The zero-based numbers of the lines that are not Python.
    broken: Collection[int] = ()

    def without(self, unwanted: Collection[ast.stmt]) -> str:
        """The source without these statements. A line stays if it also holds a statement that is wanted."""
        dropped = {number for item in unwanted for number in _lines_of(item)}
        dropped -= {number for item in self.statements if item not in unwanted for number in _lines_of(item)}
        dropped.update(self.broken)
        return "\n".join(line for number, line in enumerate(self.lines) if number not in dropped)

    def words_between(self, first: ast.stmt | None, second: ast.stmt | None) -> str:
        """The comments and prose between two statements. None stands for the start or the end."""
        start = _lines_of(first).stop if first else 0
        stop = _lines_of(second).start if second else len(self.lines)
        return "\n".join(
            line if number in self.broken or line.startswith("#") else ""
            for number, line in enumerate(self.lines[start:stop], start)
        )

    def source_of(self, statement: ast.stmt) -> str:
        return "\n".join(self.lines[number] for number in _lines_of(statement))


def snippet_of(text: str, keep: int = 0) -> Snippet | None:
    """Drops whole top-level statements that are not Python, but none of the first `keep` lines."""
    lines = text.split("\n")
    broken: set[int] = set()
    for repairs in range(2 * _MAX_REPAIRS):
        try:
            statements = syntax.parse("\n".join(lines))
        except SyntaxError as error:
            if not error.lineno:
                return None
            margins = [number for number, line in enumerate(lines) if _AT_THE_MARGIN.match(line)]
            first = max((number for number in margins if number < error.lineno), default=0)
            if first < keep:
                return None
            later = [number for number in margins if number > first and repairs < _MAX_REPAIRS]
            for number in range(first, min(later, default=len(lines))):
                lines[number] = ""
                broken.add(number)
        else:
            # A top-level `return` belongs to a function body that has lost its indentation.
            return None if syntax.returns(statements) else Snippet(text.split("\n"), statements, broken)
    return None


def _lines_of(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first - 1, statement.end_lineno or statement.lineno)
