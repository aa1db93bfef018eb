"""A statement of an answer, and the weight that its context gives it."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Generic, Literal

from evalfleet_task.extraction.edits import Span
from evalfleet_task.extraction.kinds import T, Topic, Value
from evalfleet_task.extraction.picker import Picker

Form = Literal["label", "sentence", "box", "hashes", "implied", "prose"]

# How far before a statement a word can attribute it to someone else, as in "the student's answer".
_OWN_WORDS = 24


class Weight(IntEnum):
    # A side remark or a condition, which counts only if there is nothing else.
    SIDE = 0
    # Implied, or about a part: "B is correct", "Clarity score: 5".
    WEAK = 1
    STATED = 2
    FINAL = 3


@dataclass(frozen=True)
class Statement(Generic[T]):
    # The span starts at the statement's first word.
    span: Span
    value: Value[T]
    form: Form
    weight: Weight
    # The statement draws a conclusion, as in "So ...".
    concludes: bool = False
    # As in "The answer is not 7".
    denies: bool = False

    def unclear(self) -> "Statement[T]":
        return replace(self, value=Value(self.value.span, None), denies=False)


def in_context(picker: Picker[T], statement: Statement[T]) -> Statement[T] | None:
    """Reweighs a statement by its context. Returns None if it is a question, a supposition or a quote.

    A box that is the writer's own is kept in any context, so that it counts if there is no other statement.
    """
    reply, value = picker.reply, statement.value
    if statement.form == "hashes":
        return statement
    start = reply.trimmed(*statement.span).start
    is_judge = picker.kind.topic is Topic.VERDICT
    is_box = reply.is_marked(value.span, "box") and not is_judge
    clause = reply.clause_start(start)
    concludes = statement.concludes or reply.has("<so>", clause, start) is not None
    weight = _weight(picker, statement, start, concludes=concludes, is_box=is_box)
    if weight is None and (not is_box or reply.has("<others>", clause, start)):
        return None
    denies = statement.denies or (statement.form == "box" and picker.is_denied(value))
    statement = replace(statement, weight=weight or Weight.SIDE, concludes=concludes, denies=denies)
    return statement.unclear() if picker.is_hedged(value) else statement


def _weight(
    picker: Picker[T], statement: Statement[T], start: int, *, concludes: bool, is_box: bool
) -> Weight | None:
    reply, value, is_judge = picker.reply, statement.value, picker.kind.topic is Topic.VERDICT
    sentence, clause = reply.sentence_at(start), reply.clause_start(start)
    end = reply.sentence_at(value.span.start).span.end
    if (
        (sentence.role == "others" and not concludes)
        or reply.is_marked(value.span, "quoted")
        or reply.has("<others>", clause, start)
        or (statement.form != "box" and _is_someone_elses(picker, start, clause))
        or reply.follows(r"<if check>(?: that)? ?", start, sentence.span.start)
        or reply.starts(r"[^.\n!,;—]{0,20}\?", value.span.end, end)
    ):
        return None
    condition = reply.has("<if>", clause, start)
    proviso = reply.starts(r"[^\n,;(]{0,20}?,? (?:(?:only )?<if>|only when)", value.span.end, end)
    if condition or proviso:
        if is_judge or (picker.is_unreal(Span(clause, end)) and not concludes):
            return None
        # A condition that leads to a box or a conclusion is just a case of the working.
        if proviso or not (is_box or concludes):
            return Weight.SIDE
    if sentence.block != "quotation" and reply.is_in_quotes(start):
        is_its_own = concludes or reply.has(r"\b(?:i|my)\b", *sentence.span)
        return Weight.SIDE if is_its_own or not is_judge else None
    is_last_word = concludes or (statement.weight is Weight.FINAL and reply.opens_sentence(start))
    is_aside = sentence.role == "note" and not is_last_word
    if is_aside or reply.is_about_another_case(start, strictly=is_last_word or is_box):
        return Weight.SIDE
    is_checked = sentence.role == "check" and statement.form != "label" and not (concludes or is_box)
    is_set_off = is_checked or sentence.block == "quotation"
    return min(statement.weight, Weight.WEAK) if is_set_off else statement.weight


def _is_someone_elses(picker: Picker[T], start: int, clause: int) -> bool:
    """Whether the statement begins with words such as "the student's answer" or "the second best answer"."""
    reply = picker.reply
    owned = reply.words[rf"<whose> (?:<own final> )?<{picker.kind.topic}>"]
    near = owned.finditer(reply.lowered, max(clause, start - _OWN_WORDS), start + _OWN_WORDS)
    return any(found.start() <= start < found.end() for found in near)
