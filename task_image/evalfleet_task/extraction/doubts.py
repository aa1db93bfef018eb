"""Finds the places where a reply doubts or retracts an answer."""

import re
from typing import NamedTuple

from evalfleet_task.extraction import excerpts
from evalfleet_task.extraction.edits import Rewritten, Span
from evalfleet_task.extraction.kinds import T, Topic, Value
from evalfleet_task.extraction.normalising import Normalised
from evalfleet_task.extraction.picker import Picker
from evalfleet_task.extraction.reply import Reply

# A quotation mark does not start a sentence here, because quoted words are someone else's.
_SENTENCE_START = r"(?:^|(?<=[.!?…—。]))[ \t(]*+"
_INTERRUPTION = rf"{_SENTENCE_START}<wait>"
_PAUSE = rf"(?:{_SENTENCE_START}|[,;–] ?)<wait>|{_SENTENCE_START}(?:<but>,? )?<turn>|<again>"
_CONTRAST = r"(?:<but turn>|unless|alternatively|<or> (?:<guess>|rather|is it))"
_DOUBT = "|".join(
    (
        _INTERRUPTION,
        # A guess extends to the end of its sentence, so an answer inside it is not a statement.
        rf"(?:{_SENTENCE_START}(?:<but or so>,? )?(?=maybe|perhaps)|(?!maybe|perhaps))"
        r"<guess>.*?(?:[.!?]\s|$)",
        # A contrast in the sentence that gives the answer, or at the start of the next one.
        rf"<answer>(?:(?![.!?]\s)[^\n。]){{0,80}}?[.,;!?…—。]\s*+(?P<turn>{_CONTRAST})",
        rf"{_SENTENCE_START}{_CONTRAST},? (?:i|let me|is (?:that|this|it))\b",
        "<unsure again mistake that_is_wrong>",
    )
)


class Change(NamedTuple):
    start: int
    # True if the answer is retracted, and False if the writer only hesitates.
    is_retraction: bool


def change_of_mind(picker: Picker[T], value: Value[T], end: int) -> Change | None:
    """The retraction or hesitation between a value and `end`, if there is one."""
    reply, start = picker.reply, value.span.end
    pause = reply.has(_PAUSE, start, end)
    # For a choice, a claim or a graded reply, "that is wrong" may be the reason for the answer.
    is_amount = picker.kind.topic is Topic.ANSWER and value.is_plain
    disowned = r"\W*(?:<but>,? <that_is_wrong>|<that_is_wrong>, <because>,)"
    if is_amount:
        disowned += r"|\W*<that_is_wrong>"
        disowned += r"|\W*(?:<but>,? (?:<pronoun>|that|then|\w+ing)(?:(?!<if would others>)[^.\n\d])*<fails>)"
    retraction = (
        reply.has("<mistake unable>", start, end)
        or (pause and reply.has("<that_is_wrong>", pause.end(), end))
        or reply.starts(disowned, start, end)
        or reply.starts(disowned, reply.sentence_at(start - 1).span.end, end)
        or (_failure(picker, value, end) if is_amount else None)
    )
    for found in filter(None, (retraction, pause)):
        if reply.sentence_at(found.end() - 1).role != "others" and not _is_supposed(reply, found.start()):
            return Change(found.end(), found is retraction)
    return None


def _failure(picker: Picker[T], value: Value[T], end: int) -> re.Match[str] | None:
    """A sentence that names the value again, and no other, to say that it does not hold."""
    reply = picker.reply
    failure = reply.has("(?<!not )(?<!never )<fails>", value.span.end, end)
    named = picker.found(reply.sentence_at(failure.start()).span) if failure else []
    return failure if named and all(picker.agree(value, other) for other in named) else None


def _is_supposed(reply: Reply, position: int) -> bool:
    """Whether the position is inside a supposition, as in "Let me know if I missed anything"."""
    return reply.has("<if others>", reply.sentence_at(position).span.start, position) is not None


def doubts(text: str, answer: Span) -> list[Span]:
    """The expressions of doubt. A long text is searched only at its edges and around its answer."""
    reply = _excerpted(text, [excerpts.near(answer.start)])
    found = reply.words[_DOUBT].finditer(reply.lowered)
    return [reply.original(Span(*doubt.span("turn" if doubt["turn"] else 0))) for doubt in found]


def is_thinking(text: str) -> bool:
    """Whether a text interrupts itself repeatedly, or once with no answer afterwards."""
    reply = _excerpted(text, [])
    found = list(
        reply.words[rf"{_INTERRUPTION}|\b(?:but|no,?) wait\b(?! for| until)"].finditer(reply.lowered)
    )
    if len(found) != 1:
        return bool(found)
    after = found[0].end()
    is_boxed = any(box.start >= after for box in reply.marked("box"))
    return not is_boxed and not reply.has(r"<answer> ?(?:<is>|:)|####", after, len(reply.text))


def _excerpted(text: str, more: list[Span]) -> Reply:
    excerpt = Rewritten(text, excerpts.omissions(text, excerpts.edges(text) + more))
    return Reply(Normalised(excerpt.text), None, [excerpt])
