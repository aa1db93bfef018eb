"""Assembles the program: the chosen code without its demos, plus what it needs from other blocks."""

import ast
import builtins
import sys
from collections.abc import Sequence

from evalfleet_task.scorers.code import syntax
from evalfleet_task.scorers.code.demos import demos_among, set_up_of
from evalfleet_task.scorers.code.roles import Role
from evalfleet_task.scorers.code.versions import Part

_SETTING_UP = (*syntax.IMPORTS, ast.Assign, ast.AnnAssign, ast.Try)


def assembled(
    chosen: Part, parts: Sequence[Part], start: Sequence[ast.stmt], asked: set[str], tested: set[str]
) -> list[str]:
    """The pieces of the program. The row's `start` is included only if the chosen part continues it."""
    others = [part for part in parts if part is not chosen and not part.candidate.continues]
    # A helper is taken from a mistake or an alternative only if it is nowhere else.
    others.sort(key=lambda part: min(part.role, Role.PLAIN))
    corrected = _corrected(chosen, parts[parts.index(chosen) + 1 :])
    wanted = tested | syntax.needed(start)
    while True:
        unwanted = demos_among(chosen.statements, asked, wanted) | chosen.passed_over
        own = [item for item in chosen.statements if item not in unwanted]
        helpers = _helpers(
            [*own, *(item for _, item in corrected)], others, asked, tested, syntax.bound(start)
        )
        # A helper may in turn need something that the chosen block has.
        added = [item for _, item in (*helpers, *corrected) if isinstance(item, syntax.DEFINITIONS)]
        more = syntax.needed(added) - wanted
        if not more:
            break
        wanted |= more
    helpers.sort(key=lambda found: parts.index(found[0]))
    above, below = (
        [part.candidate.snippet.source_of(item) for part, item in found] for found in (helpers, corrected)
    )
    return [*above, chosen.candidate.snippet.without(unwanted), *below]


def _corrected(chosen: Part, later: Sequence[Part]) -> list[tuple[Part, ast.stmt]]:
    """The later corrections of the chosen block's helpers and constants."""
    names = syntax.bound(chosen.statements)
    needed = syntax.needed(item for item in chosen.statements if isinstance(item, syntax.DEFINITIONS))
    return [
        (part, item)
        for part in later
        if part.role >= Role.CORRECTION and not (part.candidate.merit or part.candidate.continues)
        for item in part.statements
        if isinstance(item, (*syntax.DEFINITIONS, ast.Assign)) and not syntax.is_stub(item)
        if syntax.bound([item]) & names & needed
    ]


def _helpers(
    own: Sequence[ast.stmt], others: Sequence[Part], asked: set[str], tested: set[str], given: set[str]
) -> list[tuple[Part, ast.stmt]]:
    """The imports, functions and constants that the solution lacks, with the statements that set them up."""
    # Only a definition may replace a given name, since an example may import that name from a made-up file.
    given = given | set(dir(builtins))
    offered = {
        name: (part, item)
        for part in others
        for item in part.statements
        if (isinstance(item, syntax.DEFINITIONS) and not syntax.is_stub(item))
        or (isinstance(item, _SETTING_UP) and not syntax.bound([item]) & given)
        for name in syntax.bound([item])
    }
    taken = {item for part in others for item in part.statements if _imports_all_of_a_standard_module(item)}
    known, wanted = syntax.bound(own), sorted(syntax.needed(own) | tested)
    while wanted:
        if (name := wanted.pop()) in known or name not in offered:
            continue
        part, item = offered[name]
        group: list[ast.stmt] = [item]
        if isinstance(item, ast.Assign | ast.AnnAssign):
            # A table may be filled by the statements around it.
            group += [
                other
                for other in set_up_of(part.statements, asked, {name})
                if not isinstance(other, (*syntax.DEFINITIONS, *syntax.IMPORTS))
            ]
        taken.update(group)
        known |= syntax.bound(group)
        wanted += sorted(syntax.needed(group))
    return [(part, item) for part in others for item in part.statements if item in taken]


def _imports_all_of_a_standard_module(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.ImportFrom)
        and statement.names[0].name == "*"
        and statement.module in sys.stdlib_module_names
    )
