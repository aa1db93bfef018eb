"""Chooses a reply's final answer from its explicit statements and the prose around them."""

from dataclasses import replace

from evalfleet_task.extraction import markers, unmarked
from evalfleet_task.extraction.conflicts import resolve
from evalfleet_task.extraction.doubts import change_of_mind
from evalfleet_task.extraction.edits import Span
from evalfleet_task.extraction.kinds import T, Topic
from evalfleet_task.extraction.picker import Picker
from evalfleet_task.extraction.statements import Statement, Weight


def decide(picker: Picker[T], *, cut_off: bool) -> Statement[T] | None:
    """If the reply was cut off, its last unmarked value is not taken as a conclusion."""
    found = markers.statements(picker)
    if found and _opens_working(picker, found[0]):
        del found[0]
    is_unmarked = all(statement.weight is Weight.SIDE for statement in found)
    if is_unmarked and (
        first := unmarked.opening(picker) or (None if cut_off else unmarked.singled_out(picker))
    ):
        found.insert(0, first)
    current = resolve(picker, found)
    if cut_off:
        return current
    if current is None:
        last = unmarked.conclusion(picker)
        is_denied = last and any(other.denies and picker.agree(other.value, last.value) for other in found)
        return None if is_denied else last
    if current.weight is Weight.SIDE and picker.reply.is_marked(current.value.span, "box"):
        current = replace(current, weight=Weight.STATED)
    elif current.weight is Weight.SIDE:
        current = _with_what_precedes(picker, current)
    return _with_what_follows(picker, current)


def _with_what_precedes(picker: Picker[T], aside: Statement[T]) -> Statement[T]:
    """A conditional may be the last step of the working, or a remark on an earlier unmarked answer."""
    sentence = picker.reply.sentence_at(aside.span.start)
    is_condition = sentence.role == "own" and picker.reply.has("<if>", *sentence.span)
    # Only its context makes this statement doubtful, which is no reason to prefer an unmarked value.
    if picker.reply.opens_sentence(aside.span.start) and not is_condition and aside.value.is_plain:
        return replace(aside, weight=Weight.STATED)
    before = unmarked.conclusion(picker, Span(0, sentence.span.start))
    if before is None or picker.agree(before.value, aside.value):
        return aside
    if before.weight is Weight.WEAK or not is_condition:
        return replace(before, weight=Weight.STATED)
    is_step = picker.is_result(aside.value) or picker.question.asks("<if>") or not sentence.opens_paragraph
    return aside if is_step else aside.unclear()


def _with_what_follows(picker: Picker[T], current: Statement[T]) -> Statement[T]:
    """Prose after a statement can retract it, and can outweigh a weak one."""
    reply = picker.reply
    change = change_of_mind(picker, current.value, len(reply.text))
    if change is None and current.weight > Weight.WEAK:
        return current.unclear() if _is_contradicted(picker, current) else current
    last = unmarked.conclusion(picker, Span(change.start if change else current.span.end, len(reply.text)))
    if last is None:
        is_withdrawn = change.is_retraction if change else _was_intermediate(picker, current)
        return current.unclear() if is_withdrawn else current
    if picker.agree(last.value, current.value):
        return current
    is_presented = last.weight is Weight.WEAK
    if change:
        # An unfinished calculation after a mere hesitation is not a new answer.
        if not change.is_retraction and last.value.parsed is None and reply.has("[+×*]", *last.value.span):
            return current
        is_given = reply.follows(r"(?:<is gives>|[=:])\W*(?:<about> )?", last.value.span.start)
        return last if change.is_retraction or is_presented or is_given else last.unclear()
    if current.form != "prose":
        is_result = last.concludes or picker.is_result(last.value)
        outweighs = is_result or current.weight is Weight.SIDE or current.value.parsed is None
        return last if is_presented and outweighs else current
    # The reply opened with one value, and ends on another.
    is_worked_out = is_presented or reply.has("=", current.span.end, len(reply.text))
    competes = is_worked_out and not picker.question.gives(last.value.parsed)
    return last.unclear() if competes and (last.concludes or not _recurs(picker, current)) else current


def _was_intermediate(picker: Picker[T], current: Statement[T]) -> bool:
    """Asked which choice is false, a reply may call some choices correct and then conclude with another."""
    last = picker.reply.sentences[-1].span
    named = picker.found(last) if current.form == "implied" and picker.reply.starts("<so>", *last) else []
    return bool(named) and not any(picker.agree(current.value, value) for value in named)


def _is_contradicted(picker: Picker[T], current: Statement[T]) -> bool:
    """Whether the reply continues with "but", and presents another value as its conclusion."""
    reply = picker.reply
    turn = reply.has(r"(?:^|[.,;] )<but>", current.value.span.end, len(reply.text))
    last = turn and unmarked.conclusion(picker, Span(turn.end(), len(reply.text)))
    if not last or not last.concludes or picker.agree(last.value, current.value):
        return False
    is_final = last.span.end >= reply.sentences[-1].span.start and picker.is_closed(last.value)
    return is_final and not picker.question.gives(last.value.parsed) and not _recurs(picker, current)


def _opens_working(picker: Picker[T], first: Statement[T]) -> bool:
    """Whether the first statement merely repeats the prompt's "Answer:" before the working."""
    reply, value = picker.reply, first.value
    if first.form != "label" or first.weight is Weight.FINAL or picker.kind.topic is not Topic.ANSWER:
        return False
    if reply.is_marked(value.span, "bold", "box") or reply.starts(r"\W*<explanation>", first.span.end):
        return False
    if not picker.kind.ends_working:
        is_last = first.span.end == reply.sentences[-1].span.end and reply.follows("[.。]", first.span.end)
        return not (is_last or picker.is_closed(value))
    has_words = reply.has(r"[:\n].*[^\W\d_]{3}", first.span.start, value.span.start)
    is_sentence = has_words or value.equation is not None
    before = reply.sentences[: reply.index_at(first.span.start)][-3:]
    if (picker.is_closed(value) and not is_sentence) or any(picker.found(part.span) for part in before):
        return False
    last = unmarked.conclusion(picker, Span(first.span.end, len(reply.text)))
    return last is not None and not picker.question.gives(last.value.parsed)


def _recurs(picker: Picker[T], statement: Statement[T]) -> bool:
    later = picker.reply.sentences[picker.reply.index_at(statement.span.end) + 1 :][-3:]
    return any(picker.agree(statement.value, value) for part in later for value in picker.values(part.span))
