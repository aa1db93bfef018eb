"""Separates a reply's own working from its asides: checks, hypothetical cases and reported speech."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic

from evalfleet_task.extraction.edits import Span
from evalfleet_task.extraction.excerpts import OMITTED
from evalfleet_task.extraction.kinds import T, Value
from evalfleet_task.extraction.layout import Sentence
from evalfleet_task.extraction.picker import Picker

# "It's Sydney" may be an answer, and "It is more massive than all the others" is about one.
_DESCRIBES = r"<pronoun>(?:'s)? (?:\S+ ){3}"


@dataclass(frozen=True)
class Part(Generic[T]):
    """The part of a sentence that counts, with its values."""

    sentence: Sentence
    span: Span
    values: list[Value[T]]


def own_parts(picker: Picker[T], sentences: Sequence[Sentence], start: int) -> Iterator[Part[T]]:
    """The sentences after `start` that have values and are not asides, in reverse order."""
    reply = picker.reply
    for index, sentence in reversed(list(enumerate(sentences))):
        # Stop at an omission, since the omitted text may hold a later value than any before it.
        if sentence.span.end <= start or reply.text[slice(*sentence.line)] == OMITTED:
            return
        span = reply.trimmed(max(sentence.span.start, start), sentence.span.end)
        if not picker.found(span) or sentence.role == "others" or reply.follows(r"\?\W{0,2}", span.end):
            continue
        if reply.has("<others>", *span) and not reply.is_marked(span, "bold"):
            span = reply.trimmed(max(reply.clause_start(span.end - 1), start), span.end)
            if reply.has("<others>", *span):
                continue
        is_title = sentence.block == "heading" and index < len(sentences) - 1
        # A table's last row is its answer only if it is set apart.
        is_row = reply.text[sentence.line.start] == "|"
        if is_title or (is_row and not (reply.is_marked(span, "bold") or reply.has("<so>", *span))):
            continue
        part = Part(sentence, span, picker.values(span))
        if part.values and not _is_aside(picker, part, sentences[:index]):
            yield part


def describes(picker: Picker[T], sentence: Sentence) -> bool:
    """Whether the sentence only describes something that was named earlier."""
    return not picker.kind.ends_working and picker.reply.starts(_DESCRIBES, *sentence.span) is not None


def _is_aside(picker: Picker[T], part: Part[T], before: Sequence[Sentence]) -> bool:
    """Most kinds of aside count as one only if an earlier sentence has a value for them to comment on."""
    reply, sentence, last = picker.reply, part.sentence, part.values[-1]
    concludes = reply.starts("<so>", *sentence.span) is not None
    is_conditional = reply.has("<if>", part.span.start, last.span.start) is not None
    if is_conditional and not picker.kind.ends_working:
        return True
    earlier = (other for other in reversed(before) if other.role == "own" and picker.found(other.span))
    if sentence.role != "own":
        if concludes:
            return any(picker.agree(last, value) for other in earlier for value in picker.found(other.span))
        return any(earlier) or (sentence.role == "note" and not reply.starts("note that", *sentence.span))
    is_other = reply.is_about_another_case(last.span.start, strictly=concludes)
    is_other = is_other or (not last.is_plain and describes(picker, sentence))
    if not (is_other or is_conditional or reply.has("<would back>|=.*✓", *part.span)):
        return False
    if (previous := next(earlier, None)) is None:
        return False
    return is_other or _follows_the_answer(picker, part, previous, is_conditional=is_conditional)


def _follows_the_answer(
    picker: Picker[T], part: Part[T], previous: Sentence, *, is_conditional: bool
) -> bool:
    """Whether the sentence comments on an answer. Ordinary steps use "if" and "would" too."""
    reply, sentence = picker.reply, part.sentence
    is_bold = any(reply.is_marked(value.span, "bold") for value in part.values)
    if reply.starts("<so>", *part.span):
        return False
    if any(reply.is_marked(value.span, "bold") for value in picker.found(previous.span)):
        return not is_bold or picker.is_unreal(sentence.span)
    if is_bold:
        return False
    follows_words = not any(map(picker.is_result, picker.found(previous.span)))
    follows_conclusion = reply.starts("<so>", *previous.span) is not None
    if reply.has("✓|<back>", *part.span):
        return follows_words or picker.question.gives(part.values[-1].parsed)
    if any(map(picker.is_result, part.values)):
        is_supposed = is_conditional and sentence.opens_paragraph and picker.is_unreal(sentence.span)
        return is_supposed and (follows_words or follows_conclusion)
    if is_conditional or reply.has("<if unreal>", *part.span):
        is_new_case = sentence.opens_paragraph and sentence.block != "item" and follows_words
        return (is_new_case and not picker.question.asks("<if>")) or picker.is_unreal(sentence.span)
    return follows_conclusion
