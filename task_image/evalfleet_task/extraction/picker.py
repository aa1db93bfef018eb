"""Finds the values in a part of a reply, and tests how each relates to the words around it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Generic

from evalfleet_task.extraction.edits import Span
from evalfleet_task.extraction.kinds import Kind, T, Topic, Value
from evalfleet_task.extraction.normalising import Normalised
from evalfleet_task.extraction.reply import Reply

# What may stand between the words that announce a value and the value.
LEAD = r"(?:[\s:\"'(\[{【「=≈~+,、✓→–—$€£¥₹]|- |\b[a-z] ?=|<about option>)*+"
# One word after a value. Indian scripts and Thai have vowel signs, which \w leaves out.
_UNIT = (
    r"(?: ?(?!<because but or and is gives within operator>)"
    r"(?:[^\W\d_]|[\u0900-\u0dff\u0e31-\u0e4e°/€$£¥₹²³])++(?:\^\d)?)"
)
_CLOSERS = r"[ \"')\]}】」✓]*+"
_CLOSED = rf"(?: ?<is ending>){{0,2}}{_CLOSERS}(?:$|[.,;:!(。、।–—|]|- |<because>)"
_EQUALS = r"[^,;:=]{0,40}(?:[=≈]|(?:, which )?<equals>)(?:[\s($€£¥₹]|<about>)*+"
_ARITHMETIC = rf"{_UNIT}{{0,3}}[ )]*+(?:[-–+*×÷x/^]|<operator>)[ ($€£¥₹]*+"
_OR = rf"{_UNIT}{{0,2}}{_CLOSERS}[.,;?…]*+[ (]*+<or>{LEAD}"
_LIST = rf"{_CLOSERS}(?:[,;、]|[,;]? ?<and>|[&/]|<to>|[~—])(?:[ (\"$€£¥₹]|<option>)*+"
_RANGE = r" ?(?:<to>|[~/&])[ $€£¥₹]*+"
# How many characters and values are read from each end of a sentence. A looping one has thousands.
_REACH, _MOST = 1000, 20
# Only this many characters at the end of the question are read.
_LONGEST_QUESTION = 2000


class Question(Generic[T]):
    """Which values were given, and what was asked for. It is parsed lazily, as few replies need it."""

    def __init__(self, text: str, kind: Kind[T], language: str | None) -> None:
        self._text = text[-_LONGEST_QUESTION:]
        self._kind = kind
        self._language = language

    def gives(self, value: T | None) -> bool:
        return value is not None and any(self._kind.same(value, given) for given in self._given)

    def asks(self, template: str) -> bool:
        """Whether the template matches the last sentence with a question mark, or else the last sentence."""
        read = self._read
        asking = [part for part in read.sentences if "?" in read.text[slice(*part.span)]] or read.sentences
        return any(read.has(template, *part.span) for part in asking[-1:])

    @cached_property
    def units(self) -> tuple[str, ...]:
        """The first letters of the word after "how many", so that its singular matches too."""
        read = self._read
        asked = read.has(r"<asks> ?(?:([^\W\da-z])|(?:\S+[-\d]\S* )?([a-z]{3}))", 0, len(read.text))
        return tuple(filter(None, asked.groups())) if asked else ()

    @cached_property
    def _read(self) -> Reply:
        return Reply(Normalised(self._text), self._language)

    @cached_property
    def _given(self) -> list[T]:
        values = (value for part in self._read.sentences for value in self._kind.find(self._read, part.span))
        return [value.parsed for value in values if value.parsed is not None]


class Picker(Generic[T]):
    def __init__(self, reply: Reply, kind: Kind[T], question: Question[T]) -> None:
        self.reply = reply
        self.kind = kind
        self.question = question
        self._found: dict[Span, list[Value[T]]] = {}

    def found(self, span: Span) -> list[Value[T]]:
        if span not in self._found:
            start, end = span
            is_endless = end - start > 2 * _REACH
            pieces = [Span(start, start + _REACH), Span(end - _REACH, end)] if is_endless else [span]
            found = [value for piece in pieces if start < end for value in self.kind.find(self.reply, piece)]
            self._found[span] = found[:_MOST] + found[_MOST:][-_MOST:]
        return self._found[span]

    def values(self, span: Span, *, enclosed: bool = False) -> list[Value[T]]:
        """The values that are not denied. An equation gives its result, and a hedge or list is unparsed."""
        found = self.kind.enclosed(self.reply, span) if enclosed else self.found(span)
        found = [value for value in found if not self.is_denied(value)]
        amounts = [value for value in found if not self.reply.follows("<step> ", value.span.start)]
        values = list(self._results(amounts or found if self.kind.topic is Topic.ANSWER else found))
        joined: list[Value[T]] = []
        for value in values:
            if joined and self._conflict(joined[-1], value):
                joined[-1] = Value(Span(joined[-1].span.start, value.span.end), None)
            else:
                joined.append(value)
        outside = [value for value in joined if not self._is_in_brackets(value, span)]
        return outside or joined

    def leads(self, value: Value[T], start: int) -> bool:
        lead = self.reply.starts(LEAD, start)
        first = value.span.start if value.equation is None else value.equation
        return lead is not None and first <= lead.end()

    def is_closed(self, value: Value[T]) -> bool:
        """Whether the value, or its unit, ends its clause."""
        unit = rf"{_UNIT}{{0,2}}?" if self.kind.topic is Topic.ANSWER else ""
        return self.reply.starts(unit + _CLOSED, value.span.end) is not None

    def is_denied(self, value: Value[T]) -> bool:
        """Whether nearby words deny the value. A boxed value is denied only by a bare "not"."""
        reply, is_boxed = self.reply, self.reply.is_marked(value.span, "box")
        before = reply.follows(r"(?:<not besides>|≠)(?:[ \"'($€£¥₹]|<about option>)*+", value.span.start)
        if before and is_boxed and not reply.is_marked(Span(*before.span()), "box"):
            before = None if reply.has("<besides>| be ", *before.span()) else before
        after = reply.starts(rf"{_CLOSERS}(?:[.:,–—-] ?)?(?:<is_wrong>|✗)", value.span.end)
        return bool(before or (after and not is_boxed))

    def is_negated(self, value: Value[T]) -> bool:
        """True for "it does not sum to 2", but not for "the number that did not pass is 2"."""
        start = value.span.start
        negation = r"(?:\bnot|n't|\bnever) (?:(?!<is gives and>|was\b|were\b)[^,:;=\d])*\Z"
        return self.reply.has(negation, self.reply.clause_start(start), start) is not None

    def is_hedged(self, value: Value[T]) -> bool:
        """Whether "or" joins the value to another, even across the edge of a box or the end of a sentence."""
        reply = self.reply
        is_boxed = reply.is_marked(value.span, "box")
        if joint := reply.starts(rf"{_UNIT}{{0,2}}{_CLOSERS}[.,;?…]*+[ (]*+<or>", value.span.end):
            rest = reply.trimmed(joint.end(), reply.sentence_at(joint.end() - 1).span.end)
            for other in self.found(rest)[:1]:
                if not self.agree(value, other) and reply.has(r"\?|<guess>", *rest):
                    return True
                # Beside a box, another form of the same value is likelier than another value.
                is_alike = all(reply.is_just(r"[-\d.]+|\(?[a-z]\)?", *one.span) for one in (value, other))
                is_bare = other.span.start == rest.start and self.is_closed(other)
                if self._conflict(value, other) and (not is_boxed or (is_alike and is_bare)):
                    return True
        if is_boxed and not reply.has("either", reply.clause_start(value.span.start), value.span.start):
            return False
        if joint := reply.follows(rf"<or>{LEAD}", value.span.start):
            before = self.found(reply.trimmed(reply.sentence_at(joint.start()).span.start, joint.start()))
            return bool(before) and self._conflict(before[-1], value)
        return False

    def agree(self, one: Value[T], other: Value[T]) -> bool:
        return (
            one.parsed is not None and other.parsed is not None and self.kind.same(one.parsed, other.parsed)
        )

    def is_unreal(self, condition: Span) -> bool:
        """Whether a condition is counterfactual. It is not if the question is itself hypothetical."""
        return bool(self.reply.has("<would unreal>", *condition)) and not self.question.asks("<would if>")

    def is_result(self, value: Value[T]) -> bool:
        return self.reply.follows(r"(?:[=≈]|<equals>)(?:[\s($€£¥₹]|<about>)*+", value.span.start) is not None

    def _results(self, values: list[Value[T]]) -> Iterator[Value[T]]:
        # Each equation is a list of sides, and each side is a list of operands.
        equations = [[[value]] for value in values[:1]]
        for before, value in pairwise(values):
            gap = before.span.end, value.span.start
            if self.reply.is_just(_EQUALS, *gap):
                is_rounding = (
                    "≈" in self.reply.text[slice(*gap)] and len(equations[-1]) == len(equations[-1][0]) == 1
                )
                if not is_rounding or self.is_result(before):
                    equations[-1].append([value])
            elif self.reply.is_just(_ARITHMETIC, *gap):
                equations[-1][-1].append(value)
            else:
                equations.append([[value]])
        for sides in equations:
            alone = [side[0] for side in sides if len(side) == 1]
            whole = Span(sides[0][0].span.start, sides[-1][-1].span.end)
            if not alone:
                yield Value(whole, None)
            else:
                yield alone[-1] if len(sides) == 1 else replace(alone[-1], equation=whole.start)

    def _conflict(self, one: Value[T], other: Value[T]) -> bool:
        reply, gap = self.reply, (one.span.end, other.span.start)
        if self.agree(one, other):
            return False
        if reply.is_just(_OR, *gap):
            # "45 minutes, or 0.75 hours" says one thing twice, and "or 20 if" is about another case.
            units = {unit[0].strip()[:3] for v in (one, other) if (unit := reply.starts(_UNIT, v.span.end))}
            units |= {"%" for value in (one, other) if reply.text.endswith("%", 0, value.span.end)}
            is_conditional = reply.starts(rf"{_UNIT}??,? <if>", other.span.end)
            return len(units) < 2 and not is_conditional
        if reply.is_just(_RANGE, *gap):
            return not reply.follows("from |by ", one.span.start)
        # "18, 2 more than before" goes on, and "3, 4" is a list.
        is_listed = reply.is_just(_LIST, *gap)
        ends = rf"{_UNIT}?{_CLOSERS}(?:$|[.,;:!。、]|<and or>|(?:are|both)\b)"
        return bool(is_listed and reply.starts(ends, other.span.end))

    def _is_in_brackets(self, value: Value[T], span: Span) -> bool:
        before = self.reply.text[span.start : value.span.start]
        return re.search(r"\S ?[(\[][^()\[\]]*\Z", before) is not None
