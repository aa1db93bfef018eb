"""Finds demos: top-level statements that only try the solution out, and whose errors must not count."""

import ast
import builtins
import re
from collections.abc import Sequence
from typing import NamedTuple

from evalfleet_task.scorers.code import syntax

_BUILTINS = frozenset(dir(builtins))
# A statement that uses one of these would wait for input, miss a file, or end the program.
_OUTSIDE = re.compile(
    r"(?:raw_)?input|fileinput|stdin|argv|parse_args|(?:url)?open|read_\w+|_?exit|quit|unittest|pytest|doctest"
)
# A call that changes how all code runs, such as `sys.setrecursionlimit`.
_SETTING = re.compile(r"set\w+|seed|stack_size")


class _Facts(NamedTuple):
    statement: ast.stmt
    needs: set[str]
    changes: set[str]

    @property
    def is_definition(self) -> bool:
        return isinstance(self.statement, syntax.DEFINITIONS)


def demos_among(statements: Sequence[ast.stmt], asked: set[str], wanted: set[str]) -> set[ast.stmt]:
    """`asked` holds the solution's names, and `wanted` all names that code outside these statements reads."""
    facts = _facts_of(statements)
    solving = [item for item in statements if _solves(item, asked)]
    own = asked & syntax.bound(solving)
    sure, likely = _find_demos(facts, own)
    kept = _set_up([fact for fact in facts if fact.statement not in sure], likely, wanted | asked)
    end = solving[0].lineno if solving else 0
    spare = [fact for fact in facts if fact.statement not in kept]
    # Statements above the solution are kept even if they are unused, unless they serve a demo.
    demos = {
        fact.statement
        for fact in spare
        if fact.statement in likely or (fact.statement.lineno > end and not fact.is_definition)
    }
    supplied = syntax.bound(kept)
    read, lost = set[str](), set[str]()
    while True:
        before = len(demos), len(read), len(lost)
        for fact in (*spare, *reversed(spare)):
            if fact.statement in demos or fact.needs & lost or fact.changes & read:
                demos.add(fact.statement)
                read |= fact.needs
                lost |= syntax.bound([fact.statement]) - supplied
        if before == (len(demos), len(read), len(lost)):
            return demos


def set_up_of(statements: Sequence[ast.stmt], asked: set[str], names: set[str]) -> set[ast.stmt]:
    """The statements, other than the solution, that give these names their values."""
    facts = _facts_of(statements)
    sure, likely = _find_demos(facts, asked)
    return _set_up(
        [fact for fact in facts if fact.statement not in sure and not fact.needs & asked], likely, names
    )


def _facts_of(statements: Sequence[ast.stmt]) -> list[_Facts]:
    return [_Facts(item, syntax.needed([item]), syntax.changed(item)) for item in statements]


def _solves(statement: ast.stmt, asked: set[str]) -> bool:
    return not isinstance(statement, syntax.IMPORTS) and bool(syntax.bound([statement]) & asked)


def _find_demos(facts: Sequence[_Facts], own: set[str]) -> tuple[set[ast.stmt], set[ast.stmt]]:
    """The certain demos, and the statements that are demos unless the solution depends on them."""
    definitions = [fact for fact in facts if fact.is_definition]
    links = [(fact.needs, fact.changes) for fact in definitions]
    calling = syntax.spread(own, links)
    outside = syntax.spread(
        {name for fact in definitions if _reaches_outside(fact.statement) for name in fact.changes}, links
    )
    sure, likely, defined = set[ast.stmt](), set[ast.stmt](), set[str]()
    for item, needs, _ in facts:
        binds = syntax.bound([item])
        if isinstance(item, syntax.IMPORTS):
            # Tests that were meant for a file of their own import the solution.
            sure |= {item} if binds & own & defined else set()
        elif not isinstance(item, syntax.DEFINITIONS):
            reads = bool(needs & outside) or _reaches_outside(item)
            shows = "print" in needs or isinstance(item, ast.Assert)
            # As in `total = total([1])` or `list = input()`, a result takes the name of a function.
            hides = binds & ((own & defined) | _BUILTINS) and (reads or _calls(item, calling))
            if (
                syntax.is_prose(item)
                or hides
                or (_calls(item, calling) and (reads or shows) and own <= defined)
            ):
                sure.add(item)
            if item in sure or reads or shows or needs & calling:
                likely.add(item)
                outside |= (binds - defined) if reads else set()
                calling |= binds - defined
        defined |= binds
    return sure, likely | sure


def _set_up(facts: Sequence[_Facts], likely: set[ast.stmt], wanted: set[str]) -> set[ast.stmt]:
    """The statements on which the wanted names may depend."""
    links = [(fact.needs, fact.changes) for fact in facts if fact.is_definition]
    imported = syntax.bound(fact.statement for fact in facts if isinstance(fact.statement, syntax.IMPORTS))
    fixed = (
        imported | _BUILTINS | syntax.bound(fact.statement for fact in facts if _is_immutable(fact.statement))
    )
    nodes = (node for fact in facts for node in ast.walk(fact.statement))
    fixed -= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    kept: set[ast.stmt] = set()
    wanted, aliases = set(wanted), set[str]()
    while True:
        before = len(kept), len(wanted)
        wanted = syntax.spread(wanted, [(changes, needs) for needs, changes in links])
        # A statement may fill one of the solution's tables if it uses the table, or a function that does.
        filling = syntax.spread((wanted | aliases) - fixed, links)
        # A function may read names that are set below it. Other statements read only names set above.
        below: set[str] = set()
        for item, needs, changes in reversed(facts):
            if item in likely:
                is_needed = any(name in wanted or name in below for name in changes - imported)
            else:
                fills = bool(needs & filling) and not _is_plain_function(item)
                aliases |= syntax.bound([item]) if fills and isinstance(item, ast.Assign) else set()
                is_needed = (
                    fills or bool(changes & wanted or changes & below) or _is_setting(item, needs, imported)
                )
            if is_needed:
                kept.add(item)
                is_lasting = any(
                    isinstance(node, (*syntax.DEFINITIONS, ast.Lambda)) for node in ast.walk(item)
                )
                (wanted if is_lasting else below).update(needs)
        if before == (len(kept), len(wanted)):
            return kept


def _is_immutable(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        plain = ast.Constant | ast.BinOp | ast.UnaryOp | ast.operator | ast.unaryop
        return all(isinstance(node, plain) for node in ast.walk(statement.value))
    return isinstance(statement, syntax.FUNCTIONS)


def _is_plain_function(statement: ast.stmt) -> bool:
    return isinstance(statement, syntax.FUNCTIONS) and not statement.decorator_list


def _is_setting(statement: ast.stmt, needs: set[str], imported: set[str]) -> bool:
    for node in syntax.outside_functions([statement]):
        match node:
            case ast.alias(name="*") | ast.ImportFrom(module="__future__"):
                return True
            case ast.Attribute(ctx=ast.Store()) if needs <= imported:
                return True
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if _SETTING.fullmatch(name):
                if name != "setattr" and syntax.root_of(node) in imported:
                    return True
    return False


def _reaches_outside(statement: ast.stmt) -> bool:
    attributes = {node.attr for node in ast.walk(statement) if isinstance(node, ast.Attribute)}
    own = {name for name in syntax.needed([statement]) if not name.startswith("read_")}
    return any(map(_OUTSIDE.fullmatch, own | attributes))


def _calls(statement: ast.stmt, names: set[str]) -> bool:
    return any(
        isinstance(node, ast.Call) and syntax.root_of(node) in names
        for node in syntax.outside_functions([statement])
    )
