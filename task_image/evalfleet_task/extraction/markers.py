"""Finds a reply's explicit statements of an answer: in words, in a box or tag, after "####", or implied."""

import re
from collections.abc import Iterator
from dataclasses import replace

from evalfleet_task.extraction.disambiguation import intended
from evalfleet_task.extraction.edits import Span
from evalfleet_task.extraction.kinds import T, Topic, Value
from evalfleet_task.extraction.layout import Sentence
from evalfleet_task.extraction.picker import LEAD, Picker
from evalfleet_task.extraction.reply import Reply
from evalfleet_task.extraction.statements import Form, Statement, Weight, in_context

# The limit on statements of each form. A looping reply has thousands.
_MOST = 20
# What follows the noun in "the answer to the riddle is therefore:", "Rating (1-10):" and a table's row.
_AFTER_NOUN = (
    r"(?: ?(?![a-z]\b)<own final>){0,4}"
    r"(?: (?:to|for|of) (?:the|this|your|our|that)\b[^\n.:]{0,80}?(?= <is>|:))?"
    r"(?: ?\([^()\n]{1,24}\)(?= ?:))?[\"']?"
    r"(?:(?P<verb> ?(?:<is>|becomes)(?:[ ,]{0,2}+<about>,?){0,2} ?(?P<colon>:)?)"
    r"| ?(?P<label>[:=→]|[-–—](?= )|\|(?=[^|\n]*\|? ?$(?!\n\|? ?:?-)))|(?P<title> ?$))?"
)
_MARKERS = {
    Topic.ANSWER: rf"(?P<noun><answer>){_AFTER_NOUN}|^a:",
    Topic.CHOICE: rf"(?P<noun><answer choice>){_AFTER_NOUN}|^a:",
    Topic.VERDICT: rf"(?P<noun><verdict rating>){_AFTER_NOUN}|^[-# ]*+<final>:",
}
_BEFORE_VALUE = {Topic.CHOICE: "<choose>", Topic.VERDICT: "<rate>"}
_AFTER_VALUE = {Topic.ANSWER: "(?P<noun><is_answer>)", Topic.CHOICE: "(?P<noun><is_answer>)|<is_right>|✓"}
_JOINS_BOXES = r"[ ,;、]*+(?:<and or>|[,;、])[ ,]*+(?:[a-z](?:_\w)? ?= ?)?"
_PLACEHOLDER = (
    r"[.…<>?_ ]*+(?:(?:(?:your|<own final>) )*(?:<answer option and>|number|value)(?: here)?)?[.…<>?_ ]*+"
)


def statements(picker: Picker[T]) -> list[Statement[T]]:
    """The statements that the reply asserts as its own, in order."""
    if not picker.reply.sentences:
        return []
    found = [*_worded(picker), *_hashes(picker), *_implied(picker), *_enclosed(picker)]
    innermost = (one for one in found if not any(_is_inside(other, one) for other in found))
    own = (in_context(picker, _with_outer(one, found)) for one in innermost)
    return sorted(filter(None, own), key=lambda statement: statement.value.span)


def _is_inside(inner: Statement[T], outer: Statement[T]) -> bool:
    is_nested = inner.span != outer.span and outer.span.holds(inner.span)
    # In "The answer is 45, from \boxed{15} an hour", the box is not what the words announce.
    is_beside = outer.form != "box" and outer.value.is_plain and outer.value.parsed is not None
    is_beside = is_beside and outer.value.span.end < inner.span.start
    return is_nested and not is_beside and inner.form != "implied" and "box" in (inner.form, outer.form)


def _with_outer(inner: Statement[T], found: list[Statement[T]]) -> Statement[T]:
    """Merges words around a box, or a tag around words, into one statement."""
    for outer in found:
        if _is_inside(inner, outer):
            form = inner.form if outer.form == "box" else outer.form
            span, weight = Span(outer.span.start, inner.span.end), max(inner.weight, outer.weight)
            inner = replace(inner, span=span, form=form, weight=weight)
    return inner


def _worded(picker: Picker[T]) -> Iterator[Statement[T]]:
    reply = picker.reply
    for marker in _last(reply, _MARKERS[picker.kind.topic]):
        sentence = reply.sentence_at(marker.end() - 1)
        qualified = reply.follows(r"(?:<own final> ?)*+", marker.start(), sentence.span.start)
        start = (qualified or marker).start()
        is_title = marker["title"] is not None
        # Many languages need no verb. In English, "answer A" only names a choice.
        is_unlinked = bool(marker["noun"]) and not (any(marker.group("verb", "label")) or is_title)
        if is_unlinked and reply.words.english[f"<{picker.kind.topic}>"].fullmatch(marker["noun"]):
            continue
        if (is_title and not reply.opens_sentence(start)) or _names_a_speaker(reply, marker):
            continue
        passage = _passage(reply, sentence, marker.end())
        is_inline = bool(marker["verb"]) and not marker["colon"] and passage.start < sentence.span.end
        weight = _weight(picker, marker, start, sentence)
        form: Form = "sentence" if marker["verb"] else "label"
        found = _stated(picker, passage, must_lead=is_unlinked or is_inline)
        if found is None or (is_unlinked and not (found.parsed is not None and picker.is_closed(found))):
            denied = not is_unlinked and not picker.values(passage) and picker.found(passage)
            if denied:
                yield Statement(Span(start, passage.end), denied[0], form, weight, denies=True)
            continue
        is_remark = reply.starts(rf"{LEAD}<remark>", passage.start) or reply.follows("this |that ", start)
        if form == "sentence" and is_remark and not found.is_plain:
            weight = Weight.SIDE
        yield Statement(Span(start, passage.end), found, form, weight)


def _names_a_speaker(reply: Reply, marker: re.Match[str]) -> bool:
    """If there is also a line for "B:", then "A:" names a speaker or a choice."""
    return marker[0] == "a:" and (
        reply.text[marker.start()] != "A" or bool(reply.has("^b:", 0, len(reply.text)))
    )


def _weight(picker: Picker[T], marker: re.Match[str], start: int, sentence: Sentence) -> Weight:
    reply = picker.reply
    begins_clause = start < marker.start() or reply.opens_sentence(start)
    begins_clause = begins_clause or bool(reply.follows(r"(?:[^\w\s]|<so is>|[^\x00-\x7f]) ?", start))
    # "Now find the final value:" leads in a step, and "Correct answers: 35" counts something.
    if marker["label"] and (marker["noun"] == "answers" or reply.follows("<seeks> ", start)):
        return Weight.WEAK
    if reply.has("<final>", start, marker.end()):
        return Weight.FINAL
    if picker.kind.topic is Topic.VERDICT and (marker["verb"] or sentence.block == "item"):
        return Weight.WEAK
    return Weight.STATED if marker["verb"] or begins_clause else Weight.WEAK


def _passage(reply: Reply, sentence: Sentence, start: int) -> Span:
    """The rest of the sentence, or else the next sentence that is neither a lead-in nor a listed step."""
    if reply.text[start : sentence.span.end].strip(" :.\"'✓→"):
        return reply.trimmed(start, sentence.span.end)
    below = reply.sentences[reply.index_at(sentence.span.start) + 1 :][:3]
    for index, candidate in enumerate(below):
        is_list = any(other.block == "item" and other.line != candidate.line for other in below[index:])
        is_numbered = reply.starts(r"\d{1,2}[.)] [a-z]", candidate.line.start) is not None
        is_step = is_numbered or (candidate.block == "item" and is_list)
        if is_step or candidate.role != sentence.role:
            break
        if reply.text[candidate.span.end - 1] != ":":
            return candidate.span
    return Span(start, start)


def _stated(picker: Picker[T], passage: Span, *, must_lead: bool) -> Value[T] | None:
    """The value that a passage states. A label may introduce a sentence, but "the answer is" may not."""
    reply, values = picker.reply, picker.values(passage)
    if values and picker.leads(values[0], passage.start):
        first = values[0]
        # In "Answer: 3 rows hold **12** chairs", the first number is only the subject.
        is_subject = not (must_lead or picker.is_closed(first) or first.equation is not None)
        value = intended(picker, values, passage) if is_subject else first
        return first if value.parsed is None else value
    if reply.starts(rf"{LEAD}<nothing>" + (rf"(?={LEAD}\d)" if values else ""), *passage):
        return Value(passage, None)
    if not values:
        return None
    value = intended(picker, values, passage)
    if picker.is_negated(value):
        return None if must_lead else Value(passage, None)
    if reply.is_marked(value.span, "bold", "box"):
        return value
    if picker.kind.topic is Topic.CHOICE and not (value.is_plain and picker.is_closed(value)):
        return value if not must_lead and reply.follows(rf"<is so>{LEAD}", value.span.start) else None
    return value if not must_lead or picker.kind.topic is Topic.CHOICE else None


def _enclosed(picker: Picker[T]) -> Iterator[Statement[T]]:
    reply, topic = picker.reply, picker.kind.topic
    if topic is Topic.VERDICT:
        # A box anywhere but at the end is the graded reply's, which the judge repeats.
        boxes = [box for box in reply.marked("box")[-1:] if not reply.has(r"\w", box.end, len(reply.text))]
        boxes += [Span(*found.span(1)) for found in _last(reply, r"\[\[([^][\n]{1,20})\]\]")]
    else:
        boxes = _joined(reply, reply.marked("box")[-_MOST:])
        for start in reply.normalised.unclosed[-1:]:
            unfinished: Value[T] = Value(Span(start, start), None)
            yield Statement(Span(start, len(reply.text)), unfinished, "box", Weight.STATED)
    tags = reply.marked("tag")[-_MOST:]
    for span in boxes + tags:
        inner = reply.trimmed(*span)
        # Skip a placeholder that the reply copied from the prompt's instruction.
        if reply.is_just(_PLACEHOLDER, *inner):
            continue
        inner = Span(inner.start, min(inner.end, reply.sentence_at(inner.start).line.end))
        weight = Weight.FINAL if span in tags else Weight.WEAK if topic is Topic.VERDICT else Weight.STATED
        if values := picker.values(inner, enclosed=True):
            is_first = picker.leads(values[0], inner.start) and picker.is_closed(values[0])
            value = values[0] if is_first else intended(picker, values, inner)
            # An intermediate result may happen to equal the text of a choice.
            is_by_text = (
                topic is Topic.CHOICE and value.span.end - value.span.start > 1 and not value.is_plain
            )
            yield Statement(span, value, "box", Weight.WEAK if is_by_text and span not in tags else weight)
        elif topic is Topic.ANSWER or span in tags:
            yield Statement(span, Value(inner, None), "box", weight)


def _joined(reply: Reply, boxes: list[Span]) -> list[Span]:
    """Joins boxes with "and", "or" or a comma between them, such as two roots or a hedge."""
    joined: list[Span] = []
    for box in boxes:
        if joined and reply.is_just(_JOINS_BOXES, joined[-1].end, box.start):
            joined[-1] = Span(joined[-1].start, box.end)
        else:
            joined.append(box)
    return joined


def _hashes(picker: Picker[T]) -> Iterator[Statement[T]]:
    """GSM8K's solutions end in "#### 18". In Markdown the same signs begin a heading."""
    reply = picker.reply
    lines = list(reply.words[r"####(?<!#####)(?!#) *+(.*)"].finditer(reply.lowered))
    if not lines or picker.kind.topic is Topic.VERDICT:
        return
    ends_reply = not reply.lowered[lines[-1].end() :].strip()
    follows_working = not reply.follows(r"\A\s*|\n ?\n", lines[0].start())
    for line in lines[:_MOST] if ends_reply or follows_working or len(lines) == 1 else ():
        passage = reply.trimmed(*line.span(1))
        is_last, is_step = ends_reply and line is lines[-1], reply.starts(r"\d+[.)] ", passage.start)
        for value in picker.values(passage)[:1]:
            is_bare = value.is_plain and reply.is_just(r"\W*", value.span.end, passage.end)
            if picker.leads(value, passage.start) and (is_bare or (is_last and not is_step)):
                yield Statement(Span(line.start(), passage.end), value, "hashes", Weight.STATED)


def _implied(picker: Picker[T]) -> Iterator[Statement[T]]:
    """Implicit statements, such as "I pick B", "B is correct", or a ticked line."""
    reply, topic = picker.reply, picker.kind.topic
    for verb in _last(reply, _BEFORE_VALUE.get(topic)):
        passage = reply.trimmed(verb.end(), reply.sentence_at(verb.start()).span.end)
        for value in picker.values(passage)[:1]:
            if picker.leads(value, passage.start) and not reply.starts(r" as (?:the|an?) ", value.span.end):
                span = Span(verb.start(), value.span.end)
                yield Statement(span, value, "implied", Weight.WEAK, concludes=topic is Topic.CHOICE)
    for praise in _last(reply, _AFTER_VALUE.get(topic)):
        sentence = reply.sentence_at(praise.start())
        is_tick = praise[0] == "✓" or reply.follows(r"[-–—:(→] ?", praise.start())
        start = (sentence.line if is_tick else sentence.span).start
        values = picker.values(reply.trimmed(start, praise.start()))
        if is_tick:
            values = [value for value in values[:1] if picker.leads(value, start)] or values
        gap = ".*" if is_tick else r"[ \"')\]】,]*+(?:\([^()]*\) ?|\w+ )?(?:<so> )?"
        if values and reply.is_just(gap, values[-1].span.end, praise.start()):
            span = Span(values[-1].span.start, praise.end())
            yield Statement(span, values[-1], "implied", Weight.STATED if praise["noun"] else Weight.WEAK)


def _last(reply: Reply, template: str | None) -> list[re.Match[str]]:
    return list(reply.words[template].finditer(reply.lowered))[-_MOST:] if template else []
