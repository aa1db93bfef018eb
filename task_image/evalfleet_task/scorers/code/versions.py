"""Chooses which version of a function is the reply's answer, by the reply's wording and order."""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from evalfleet_task.scorers.code import syntax
from evalfleet_task.scorers.code.blocks import Block
from evalfleet_task.scorers.code.roles import Outline, Preference, Role, preferences_in
from evalfleet_task.scorers.code.snippets import Snippet

# The merit of partial candidates: `name = lambda ...`, a body that returns, and any other body.
ASSIGNS, RETURNS, CONTINUES = 0.75, 0.5, 0.25

_DEFINITION = re.compile(r"^(?:def|class) (\w+).*\n(?:[ \t]*(?:#.*)?\n)*+[ \t]+[^\s.]", re.MULTILINE)


class Candidate(NamedTuple):
    snippet: Snippet
    # Whether the snippet includes the row's `start`.
    continues: bool
    # How many of the required names the snippet defines.
    merit: float
    # The prose above an unfenced snippet.
    lead: str = ""


class _Version(NamedTuple):
    role: Role
    # The tie-breaker if the wording does not decide: the greater wins, and among equals the later.
    form: tuple[float, bool]
    # The preferences that the reply states after this version.
    preferences: Sequence[Preference] = ()


@dataclass(frozen=True, eq=False)
class Part:
    """A block's code, and what the reply says about it."""

    candidate: Candidate
    block: Block
    role: Role
    # The prose up to the next code that defines something.
    after: str
    # Definitions that the block repeats only to show a mistake or an alternative.
    passed_over: frozenset[ast.stmt]
    # The code is meant as the required function, but does not parse or has another name.
    is_broken: bool

    @property
    def statements(self) -> list[ast.stmt]:
        return [item for item in self.candidate.snippet.statements if item not in self.passed_over]


def parts_of(candidates: Sequence[tuple[Block, list[Candidate]]], asked: set[str]) -> list[Part]:
    # An example or its output may stand between code and the words about it.
    gaps, places = [""], []
    for block, found in candidates:
        defines = any(item.merit >= RETURNS for item in found) or bool(_DEFINITION.search(block.text))
        places.append((len(gaps) - 1, defines))
        if defines:
            gaps.append("")
        elif not block.is_fenced:
            gaps[-1] += f"\n\n{block.text}"
    parts, outline = [], Outline()
    previous = ""
    for (block, found), (gap, defines) in zip(candidates, places, strict=True):
        role, after, passed_over = Role.PLAIN, "", frozenset[ast.stmt]()
        if defines and found:
            best = max(found, key=lambda item: item.merit)
            passed_over = _passed_over(best.snippet)
            comments, code, below = _words_around(best, passed_over, asked)
            before = f"{previous}{gaps[gap]}\n\n{best.lead}"
            previous = "" if block.is_fenced else below
            role = outline.role_of(before, comments, code, after := previous + gaps[gap + 1])
        names = asked.intersection(_DEFINITION.findall(block.text)) if block.is_fenced else set()
        for candidate in found:
            is_broken = bool(names - syntax.bound(candidate.snippet.statements)) and not candidate.continues
            parts.append(Part(candidate, block, role, after, passed_over, is_broken))
    return parts


def answer_among(parts: Sequence[Part], given: set[str]) -> Part | None:
    """None if no part has the required function, or a body for it."""
    known = given.union(dir(builtins), *(syntax.bound(part.statements) for part in parts))
    whole = [part for part in parts if part.is_broken or part.candidate.merit > RETURNS]
    written = {line.strip() for part in whole for line in part.block.text.split("\n")}
    contenders = [part for part in parts if part in whole or _is_a_new_body(part, known, written)]
    if all(part.is_broken for part in contenders):
        contenders = [part for part in parts if part.candidate.merit]
    if not contenders:
        return None
    fullest = max(part.candidate.merit for part in contenders)

    def form(part: Part) -> tuple[float, bool]:
        if part.is_broken:
            return 0 if part.block.is_cut_off else fullest, True
        return part.candidate.merit, part.block.is_fenced

    chosen = contenders[
        _chosen([_Version(part.role, form(part), preferences_in(part.after)) for part in contenders])
    ]
    if chosen.role == Role.MISTAKE:
        # The real answer may have another name, and the mistake must not be tested in its place.
        for part in reversed(parts):
            if part.role >= Role.CORRECTION and _stands_apart(part, chosen):
                return replace(part, is_broken=True)
    return chosen


def _stands_apart(part: Part, other: Part) -> bool:
    own, others = part.statements, other.statements
    return not (syntax.needed(own) & syntax.bound(others) or syntax.bound(own) & syntax.needed(others))


def _is_a_new_body(part: Part, known: set[str], written: set[str]) -> bool:
    """Whether the part is a new body, and not just lines quoted for explanation or an incomplete patch."""
    if part.candidate.merit != RETURNS:
        return False
    if not written:
        return True
    opened = [item for item in part.statements if isinstance(item, syntax.DEFINITIONS)]
    function = syntax.last_function(opened)
    if function is None or not syntax.needed(opened) <= known:
        return False
    last = function.body[-1]
    is_patch = isinstance(last, ast.If) and not last.orelse
    return not is_patch and not {line.strip() for line in part.block.text.split("\n")} <= written | {""}


def _chosen(versions: Sequence[_Version]) -> int:
    roles = [version.role for version in versions]

    def beats(later: int, earlier: int) -> bool:
        if roles[later] >= Role.CORRECTION:
            return True
        # Once a correction has replaced the earlier code, it ranks like any other answer.
        held = Role.PLAIN if roles[earlier] == Role.CORRECTION else roles[earlier]
        return (roles[later], versions[later].form) >= (held, versions[earlier].form)

    best = 0
    for index, version in enumerate(versions):
        if beats(index, best):
            best = index
            # "You could write:" introduces the answer if none came before.
            if version.role in (Role.OFFER, Role.ALTERNATIVE):
                roles[index] = Role.PLAIN
        for position, is_for in version.preferences:
            named = index if position < 0 else position
            if named > index:
                continue
            roles[named] = Role.PLAIN if is_for else Role.MISTAKE
            if is_for:
                best = named
            elif named == best:
                best = max(range(index + 1), key=lambda other: (roles[other], other))
    return best


def _passed_over(snippet: Snippet) -> frozenset[ast.stmt]:
    """The definitions to drop. Python keeps a name's last one, so these are the ones after the chosen."""
    by_name = defaultdict(list)
    for above, item in zip([None, *snippet.statements], snippet.statements, strict=False):
        if isinstance(item, syntax.DEFINITIONS) and not syntax.is_stub(item):
            by_name[item.name].append((above, item))
    passed: set[ast.stmt] = set()
    for repeats in (found for found in by_name.values() if len(found) > 1):
        texts = ((snippet.words_between(above, item), snippet.source_of(item)) for above, item in repeats)
        versions = [_Version(Outline().role_of("", words, code, ""), (1, True)) for words, code in texts]
        passed.update(item for _, item in repeats[_chosen(versions) + 1 :])
    return frozenset(passed)


def _words_around(
    candidate: Candidate, passed_over: frozenset[ast.stmt], asked: set[str]
) -> tuple[str, str, str]:
    """The comments above the chosen definition, its source, and the prose below it."""
    snippet = candidate.snippet
    definitions = [item for item in snippet.statements if isinstance(item, syntax.DEFINITIONS)]
    repeats = [item for item in definitions if item.name in asked] or definitions[:1]
    own = [item for item in repeats if item not in passed_over]
    if not own:
        return snippet.words_between(None, None), "", ""
    if candidate.continues:
        return "", "", snippet.words_between(own[-1], None)
    index = snippet.statements.index(own[-1])
    comments = snippet.words_between(snippet.statements[index - 1] if index else None, own[-1])
    if index and len(own) == 1:
        comments = f"{snippet.words_between(None, snippet.statements[0])}\n{comments}"
    return comments, snippet.source_of(own[-1]), snippet.words_between(snippet.statements[-1], None)
