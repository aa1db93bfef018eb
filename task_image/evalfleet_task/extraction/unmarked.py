"""Finds an unmarked answer: a value that opens the reply, is emphasised, or concludes it."""

from collections.abc import Iterator, Sequence
from itertools import islice

from evalfleet_task.extraction.asides import Part, describes, own_parts
from evalfleet_task.extraction.disambiguation import intended
from evalfleet_task.extraction.edits import Span
from evalfleet_task.extraction.kinds import T, Topic, Value
from evalfleet_task.extraction.layout import Sentence
from evalfleet_task.extraction.picker import LEAD, Picker
from evalfleet_task.extraction.statements import Statement, Weight

# How many sentences are searched from the end, and how many of those may be closing remarks.
_MOST, _MOST_REMARKS = 24, 3


def opening(picker: Picker[T]) -> Statement[T] | None:
    reply = picker.reply
    first = next((sentence for sentence in reply.sentences[:2] if sentence.role != "note"), None)
    if first is None or first.role != "own":
        return None
    is_title = first.block == "heading" and first is not reply.sentences[-1]
    for value in () if is_title else picker.values(first.span)[:1]:
        is_alone = _fills(picker, value, first.span) and not picker.is_result(value)
        if picker.leads(value, first.span.start) and picker.kind.may_open(reply, value, is_alone=is_alone):
            found = Statement(value.span, value, "prose", Weight.WEAK)
            is_unsure = picker.is_hedged(value) or reply.starts(r"\W{0,3}\?", value.span.end)
            return found.unclear() if is_unsure else found
    return None


def singled_out(picker: Picker[T]) -> Statement[T] | None:
    """The only choice or name that is emphasised, in bold or on a line below "is:", anywhere in the reply."""
    reply = picker.reply
    if picker.kind.ends_working or picker.kind.topic is Topic.VERDICT or not reply.sentences:
        return None
    starts = [mark.start for mark in reply.marked("bold")]
    starts += [colon.end() for colon in reply.words[r":\s*\n\W*"].finditer(reply.lowered)]
    cued = {reply.index_at(start) for start in starts if reply.follows(rf"<is so>{LEAD}|^", start)}
    found = []
    for part in own_parts(picker, [reply.sentences[index] for index in sorted(cued)[-_MOST:]], 0):
        line = part.sentence.line
        for value in part.values:
            is_cued = reply.follows(rf"<is so>{LEAD}", value.span.start) is not None
            is_alone = _fills(picker, value, line) and part.sentence.block == "text"
            is_bold = reply.is_marked(value.span, "bold")
            if (is_bold and is_cued) or (
                is_alone and (is_cued or (is_bold and picker.kind.topic is Topic.CHOICE))
            ):
                found.append(value)
    if not found or not all(picker.agree(found[0], value) for value in found):
        return None
    # Working also emphasises its intermediate formulas.
    if picker.kind.topic is Topic.ANSWER and found[0].is_plain:
        return None
    statement = Statement(found[0].span, found[0], "prose", Weight.WEAK)
    return statement.unclear() if picker.is_hedged(found[0]) else statement


def conclusion(picker: Picker[T], within: Span | None = None) -> Statement[T] | None:
    """The value that the reply ends on: WEAK if it is presented as a result, and otherwise SIDE."""
    reply = picker.reply
    within = within or Span(0, _start_of_reasons(picker))
    sentences = [sentence for sentence in reply.sentences if sentence.span.start < within.end][-_MOST:]
    parts = own_parts(picker, sentences, within.start)
    if (part := next(parts, None)) is None:
        return None
    value = intended(picker, part.values, part.span)
    if picker.kind.ends_working:
        part, value = _before_remarks(picker, part, value, list(islice(parts, _MOST_REMARKS)))
    elif not _is_presented(picker, part, value, parts, sentences):
        return None
    concludes = reply.has("<so>", part.span.start, value.span.start) is not None
    # The reply said that it cannot answer, and has reached no answer since.
    if reply.has("<unable lacks>", part.span.start if concludes else sentences[0].span.start, within.end):
        return None
    is_held_out = _is_stressed(picker, value, part.sentence) or _fills(picker, value, part.sentence.line)
    weight = Weight.WEAK if concludes or is_held_out else Weight.SIDE
    found = Statement(Span(part.span.start, value.span.end), value, "prose", weight, concludes)
    return found.unclear() if picker.is_hedged(value) or picker.is_negated(value) else found


def _start_of_reasons(picker: Picker[T]) -> int:
    """The position of "Explanation:" after an opening answer in bold, or else the end of the reply."""
    reply = picker.reply
    for first, second in [reply.sentences[:2]] if len(reply.sentences) > 2 else ():
        is_bold = any(reply.is_marked(value.span, "bold") for value in picker.found(first.span))
        if is_bold and first.block == "text" and reply.starts("<explanation>(?::|$)", *second.span):
            return second.span.start
    return len(reply.text)


def _before_remarks(
    picker: Picker[T], last: Part[T], last_value: Value[T], earlier: list[Part[T]]
) -> tuple[Part[T], Value[T]]:
    """Skips closing sentences that only repeat the question's values, or restate the answer."""
    reply, part, value = picker.reply, last, last_value

    def is_held_out(part: Part[T], value: Value[T]) -> bool:
        return bool(reply.is_marked(value.span, "bold") or reply.starts("<so>", *part.span))

    for other in earlier:
        before = intended(picker, other.values, other.span)
        unless_same = value if picker.agree(before, value) else Value(value.span, None)
        if all(reply.starts("<if>", *one.span) for one in (part, other)) and not picker.is_result(value):
            # The reply gives one value for each interpretation of the question.
            return part, unless_same
        if is_held_out(part, value) or picker.is_result(value):
            break
        repeats = all(picker.question.gives(one.parsed) for one in part.values)
        restates = reply.starts("<restates>", *part.span) and not picker.is_result(before)
        if not (repeats or restates or (value.parsed is None and is_held_out(other, before))):
            # What follows an answer in bold may be a remark on it, or the real answer.
            competes = reply.is_marked(before.span, "bold") and other.sentence.block != "item"
            return part, unless_same if competes else value
        part, value = other, before
        if is_held_out(part, value) or picker.is_result(value):
            return part, value
    return (last, last_value) if picker.question.gives(value.parsed) else (part, value)


def _is_presented(
    picker: Picker[T],
    part: Part[T],
    value: Value[T],
    earlier: Iterator[Part[T]],
    sentences: Sequence[Sentence],
) -> bool:
    """Whether the value is presented as the answer. Letters, words and formulas also occur in passing."""
    reply, topic = picker.reply, picker.kind.topic
    later = (other for other in sentences if other.span.start > value.span.end and other.role == "own")
    is_last = all(describes(picker, other) for other in later)
    competitors = (
        (other, competitor)
        for other in earlier
        for competitor in other.values
        if not picker.agree(competitor, value)
    )
    if _fills(picker, value, part.sentence.line):
        return is_last and not any(
            _is_listed_with(picker, part, *competitor) for competitor in islice(competitors, 1)
        )
    concludes = reply.starts("<so>", *part.span) is not None
    if topic is Topic.VERDICT or not (picker.is_closed(value) or (concludes and topic is Topic.ANSWER)):
        return False
    cues = "<is gives>|was|were|:" + ("|<so>|i think|say" if topic is Topic.CHOICE else "")
    is_cued = bool(reply.follows(rf"(?:{cues}){LEAD}", value.span.start, part.span.start))
    is_cued = is_cued or _is_stressed(picker, value, part.sentence)
    if topic is Topic.ANSWER:
        is_finished = concludes or reply.follows("[.。]", part.span.end) is not None
        return is_last and (is_cued or (len(part.values) == 1 and value.is_plain and is_finished))
    if is_cued and (is_last or concludes):
        return True
    return (is_cued or value.is_plain) and not any(competitor.is_plain for _, competitor in competitors)


def _is_listed_with(picker: Picker[T], part: Part[T], above: Part[T], competitor: Value[T]) -> bool:
    line = above.sentence.line
    is_its_label = competitor.is_plain and picker.leads(competitor, line.start)
    return _fills(picker, competitor, line) or (is_its_label and not part.sentence.opens_paragraph)


def _is_stressed(picker: Picker[T], value: Value[T], sentence: Sentence) -> bool:
    """Whether the value is in bold, other than as the label of its line."""
    return picker.reply.is_marked(value.span, "bold") and not picker.leads(value, sentence.line.start)


def _fills(picker: Picker[T], value: Value[T], span: Span) -> bool:
    reply = picker.reply
    unit = r"(?: ?[^\W\d_]+){0,2}" if picker.kind.ends_working and reply.is_marked(value.span, "bold") else ""
    rest = reply.is_just(rf"{unit}(?: ?<ending>)?\W*", min(value.span.end, span.end), span.end)
    return rest is not None and value.equation is None and picker.leads(value, span.start)
