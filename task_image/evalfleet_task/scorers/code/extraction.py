"""From a reply to the one program that is tested. Nothing is run to choose it."""

import ast
import builtins
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from evalfleet_task.scorers.code import syntax
from evalfleet_task.scorers.code.blocks import Block, blocks_of
from evalfleet_task.scorers.code.snippets import Snippet, snippet_of

_DONE = re.compile(r"^[ \t]*\[DONE\]|\[DONE\][ \t]*$", re.MULTILINE)
_BEGIN = re.compile(r"^[ \t]*\[BEGIN\] ?", re.MULTILINE)
_OPENS_CODE = re.compile(
    r"^(?:(?:async )?def \w+ ?\(|class \w+ ?[:(]|import \w|from \S+ import |@\w|try:"
    r"|\w+(?:, ?\w+)*(?:: \S+)? ?=)",
    re.M,
)
_LOOKS_LIKE_CODE = re.compile(
    r"^[ \t]*(?:def \w+ ?\(|class \w+ ?[:(]|import [\w.]+$|(?:for|while|if) .*:$|\w+ = |return\b)", re.M
)
_IMPORT = re.compile(r"^(?:import [\w., ]+|from \S+ import [\w., *]+)$", re.M)
# The merit of less than a whole function: `name = lambda ...`, a body that returns, and any other body.
_ASSIGNS, _RETURNS, _CONTINUES = 0.75, 0.5, 0.25
# An example that uses one of these would wait for input, or end the program.
_INTERACTIVE = frozenset({"input", "unittest", "pytest", "doctest"})


class _Start(NamedTuple):
    text: str
    # As a program by itself, for a reply that writes its function again.
    whole: str
    statements: Sequence[ast.stmt]
    # That of the body of the function that it leaves open.
    indent: str


class _Candidate(NamedTuple):
    snippet: Snippet
    # Whether the start is part of it.
    continues: bool
    # How many of the names that are asked for it defines.
    merit: float


def extract(reply: str, start: str, tests: str) -> list[str] | None:
    """The pieces of the program, to be run in order. None if the reply has no code."""
    reply = _BEGIN.sub("", syntax.unix_lines(reply))
    answer, *rest = _DONE.split(reply)
    begun, checks = _start_of(start), syntax.parse(tests)
    tested = syntax.needed(checks) - syntax.bound(checks)
    found = _program(blocks_of(answer), begun, tested)
    return found or (_program(blocks_of("\n".join(rest)), begun, tested) if rest else None)


def _program(blocks: Sequence[Block], start: _Start, tested: set[str]) -> list[str] | None:
    last = start.statements[-1] if start.statements else None
    asked = tested - syntax.bound(start.statements)
    asked |= {last.name} if isinstance(last, syntax.DEFINITIONS) else set()
    wholes = [_whole(block, asked) for block in blocks]
    candidates = [
        (candidate, block)
        for block, whole in zip(blocks, wholes, strict=True)
        for candidate in (whole, None if whole and whole.merit else _continuation(block, start))
        if candidate
    ]
    # Of equals the last wins, as a correction follows what it corrects.
    ranked = sorted(candidates, key=lambda item: (item[0].merit, item[1].is_fenced))
    if not ranked or not ranked[-1][0].merit:
        return _any_code(blocks, candidates, start)
    chosen = ranked[-1][0]
    others = [whole.snippet for whole in wholes if whole and whole is not chosen]
    own = chosen.snippet.without(_examples(chosen.snippet.statements, asked, tested))
    helpers = _helpers(own, others, tested, syntax.bound(start.statements))
    return [piece for piece in ("" if chosen.continues else start.whole, *helpers, own) if piece.strip()]


def _any_code(
    blocks: Sequence[Block], candidates: Sequence[tuple[_Candidate, Block]], start: _Start
) -> list[str] | None:
    """Code that is broken, or that defines something else, is a wrong answer and not an unreadable one."""
    for block in sorted(blocks, key=lambda block: not block.is_fenced):
        for candidate, _ in reversed([item for item in candidates if item[1] is block]):
            if candidate.continues:
                return [candidate.snippet.without(())]
        is_python = False
        with suppress(SyntaxError):
            is_python = not all(map(syntax.is_prose, syntax.parse(block.text)))
        if is_python or _LOOKS_LIKE_CODE.search(block.text):
            if start.text and block.text.lstrip("\n")[0].isspace():
                return [start.text + block.text]
            return [piece for piece in (start.whole, block.text) if piece]
    return None


def _start_of(text: str) -> _Start:
    last = text.rstrip().rpartition("\n")[2]
    deeper = last[: len(last) - len(last.lstrip())] + "    "
    # It may end with a signature, or in the middle of a statement.
    for whole in (text, f"{text.rstrip()}\n{deeper}pass"):
        with suppress(SyntaxError):
            statements = syntax.parse(whole)
            if (function := syntax.last_function(statements)) is None:
                return _Start(text, whole, statements, "")
            line = whole.split("\n")[function.body[0].lineno - 1]
            return _Start(text, whole, statements, line[: len(line) - len(line.lstrip())])
    snippet = snippet_of(text) or Snippet([], [])
    return _Start(text, snippet.without(()), snippet.statements, "")


def _whole(block: Block, asked: set[str]) -> _Candidate | None:
    """The block as a program by itself."""
    text = textwrap.dedent(block.text).lstrip()
    if not block.is_fenced and (first := _OPENS_CODE.search(text)):
        text = text[first.start() :]
    if (snippet := snippet_of(text)) is None:
        return None
    own = [
        item for item in snippet.statements if not (isinstance(item, syntax.IMPORTS) or syntax.is_stub(item))
    ]
    defined = {item.name for item in own if isinstance(item, syntax.DEFINITIONS)} & asked
    return _Candidate(snippet, False, len(defined) or (_ASSIGNS if syntax.bound(own) & asked else 0))


def _continuation(block: Block, start: _Start) -> _Candidate | None:
    """The block as the rest of the function that the start leaves open."""
    if not start.text.strip():
        return None
    given = start.text.rstrip().count("\n") + 1
    weak = None
    for text in _joined(start, block.text):
        snippet = snippet_of(text, keep=given)
        opened = [item for item in snippet.statements if item.lineno <= given] if snippet else []
        if snippet is None or (function := syntax.last_function(opened)) is None:
            continue
        added = [
            node
            for node in syntax.outside_functions(function.body)
            if isinstance(node, ast.stmt) and _ends_after(node, start.text) and not syntax.is_prose(node)
        ]
        if syntax.returns(added):
            return _Candidate(snippet, True, _RETURNS)
        if added:
            # It may change its arguments. If it had to be indented, it may as well be an example.
            weak = weak or _Candidate(snippet, True, _CONTINUES if text == start.text + block.text else 0)
    return weak


def _ends_after(statement: ast.stmt, text: str) -> bool:
    lines = text.rstrip().split("\n")
    return (statement.end_lineno or 0, statement.end_col_offset or 0) > (len(lines), len(lines[-1].encode()))


def _joined(start: _Start, body: str) -> Iterator[str]:
    yield start.text + body
    if not start.indent:
        return
    head = start.text.rstrip() + "\n"
    # A server may have stripped the reply, and with it the indentation of the first line.
    yield head + start.indent + body.lstrip()
    yield head + textwrap.indent(textwrap.dedent(body), start.indent)
    # Imports and prose may stand above the body.
    if indented := re.search(r"^[ \t]+\S", body, re.MULTILINE):
        above = body[: indented.start()]
        imports = [line for line in _IMPORT.findall(above) if "__future__" not in line]
        if not _LOOKS_LIKE_CODE.search(_IMPORT.sub("", above)):
            yield "\n".join([head + body[indented.start() :], *imports])


def _examples(statements: Sequence[ast.stmt], asked: set[str], tested: set[str]) -> list[ast.stmt]:
    """What only tries the solution out, or is prose. A mistake there is none in the solution."""
    names = {item: (syntax.needed([item]), syntax.changed(item)) for item in statements}
    definitions = [item for item in statements if isinstance(item, syntax.DEFINITIONS)]
    trying = (asked & syntax.bound(statements)) | (_INTERACTIVE - syntax.bound(definitions))
    trying = _spread(trying, [names[item] for item in definitions])
    used = _spread(tested | asked, [(changes, needs) for needs, changes in names.values()])
    examples = []
    for item, (needs, changes) in names.items():
        shows = isinstance(item, ast.Assert) or (isinstance(item, ast.Expr) and "print" in needs)
        tries = shows or (needs & trying and not isinstance(item, syntax.DEFINITIONS))
        if syntax.is_prose(item) or (tries and not changes & used):
            examples.append(item)
            trying |= syntax.bound([item])
    return examples


def _spread(names: set[str], links: Sequence[tuple[set[str], set[str]]]) -> set[str]:
    """With the second half of each link whose first half is reached."""
    while more := {name for first, second in links if not first.isdisjoint(names) for name in second} - names:
        names = names | more
    return names


def _helpers(own: str, others: Sequence[Snippet], tested: set[str], given: set[str]) -> list[str]:
    """The imports, functions and constants in other blocks that the solution needs and lacks."""
    # Only a function replaces what is there anyway. An example may import it from a file of its invention.
    given = given | set(dir(builtins))
    offered = [
        (snippet, item)
        for snippet in others
        for item in snippet.statements
        if (isinstance(item, syntax.DEFINITIONS) and not syntax.is_stub(item))
        or (
            isinstance(item, (*syntax.IMPORTS, ast.Assign, ast.AnnAssign))
            and not syntax.bound([item]) & given
        )
    ]
    taken = {item for _, item in offered if _imports_all_of_a_standard_module(item)}
    statements = syntax.parse(own)
    known, wanted = syntax.bound(statements), syntax.needed(statements) | tested
    while found := [item for _, item in offered if syntax.bound([item]) & (wanted - known)]:
        taken.add(found[-1])
        known |= syntax.bound(found[-1:])
        wanted |= syntax.needed(found[-1:])
    return [snippet.source_of(item) for snippet, item in offered if item in taken]


def _imports_all_of_a_standard_module(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.ImportFrom)
        and statement.names[0].name == "*"
        and statement.module in sys.stdlib_module_names
    )
