"""Extracts the one program to test from a reply. No code is run to choose it."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from evalfleet_task.scorers.code import syntax, versions
from evalfleet_task.scorers.code.assembly import assembled
from evalfleet_task.scorers.code.blocks import Block, blocks_of
from evalfleet_task.scorers.code.snippets import Snippet, snippet_of
from evalfleet_task.scorers.code.versions import ASSIGNS, CONTINUES, RETURNS, Candidate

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


class _Start(NamedTuple):
    text: str
    # The start as a complete program, for a reply that writes the function again.
    whole: str
    statements: Sequence[ast.stmt]
    # The indentation of the body of the function that the start leaves open.
    indent: str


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
    candidates: list[tuple[Block, list[Candidate]]] = []
    for block in blocks:
        whole = _whole(block, asked)
        body = None if whole and whole.merit else _continuation(block, start)
        candidates.append((block, list(filter(None, (whole, body)))))
    parts = versions.parts_of(candidates, asked)
    chosen = versions.answer_among(parts, syntax.bound(start.statements))
    if chosen is None:
        return _any_code(candidates, start)
    if chosen.is_broken:
        return [piece for piece in (start.whole, chosen.block.text) if piece]
    pieces = assembled(chosen, parts, start.statements, asked, tested)
    return [piece for piece in ("" if chosen.candidate.continues else start.whole, *pieces) if piece.strip()]


def _any_code(candidates: Sequence[tuple[Block, list[Candidate]]], start: _Start) -> list[str] | None:
    """Broken code, or code that defines something else, is graded as wrong instead of unparsed."""
    for block, found in sorted(candidates, key=lambda item: not item[0].is_fenced):
        if found and found[-1].continues:
            return [found[-1].snippet.without(())]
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
    # The start may end with a signature, or in the middle of a statement.
    for whole in (text, f"{text.rstrip()}\n{deeper}pass"):
        with suppress(SyntaxError):
            statements = syntax.parse(whole)
            if (function := syntax.last_function(statements)) is None:
                return _Start(text, whole, statements, "")
            line = whole.split("\n")[function.body[0].lineno - 1]
            return _Start(text, whole, statements, line[: len(line) - len(line.lstrip())])
    snippet = snippet_of(text) or Snippet([], [])
    return _Start(text, snippet.without(()), snippet.statements, "")


def _whole(block: Block, asked: set[str]) -> Candidate | None:
    """Reads the block as a complete program."""
    text = textwrap.dedent(block.text).lstrip()
    lead = ""
    if not block.is_fenced and (first := _OPENS_CODE.search(text)):
        lead, text = text[: first.start()], text[first.start() :]
    if (snippet := snippet_of(text)) is None:
        return None
    own = [
        item for item in snippet.statements if not (isinstance(item, syntax.IMPORTS) or syntax.is_stub(item))
    ]
    defined = {item.name for item in own if isinstance(item, syntax.DEFINITIONS)} & asked
    return Candidate(snippet, False, len(defined) or (ASSIGNS if syntax.bound(own) & asked else 0), lead)


def _continuation(block: Block, start: _Start) -> Candidate | None:
    """Reads the block as the rest of the function that the start leaves open."""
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
            return Candidate(snippet, True, RETURNS)
        if added:
            # A body may work by changing its arguments. If it needed indenting, it may be just an example.
            weak = weak or Candidate(snippet, True, CONTINUES if text == start.text + block.text else 0)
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
