"""Resolves conflicting statements. If nothing shows which is meant, the answer is left unparsed."""

from dataclasses import replace

from evalfleet_task.extraction.doubts import change_of_mind
from evalfleet_task.extraction.kinds import T, Topic
from evalfleet_task.extraction.picker import LEAD, Picker
from evalfleet_task.extraction.reply import Reply
from evalfleet_task.extraction.statements import Statement, Weight


def resolve(picker: Picker[T], statements: list[Statement[T]]) -> Statement[T] | None:
    """The statement that holds at the end of the reply. A guess here would credit wrong replies."""
    current = None
    for later in statements:
        if later.denies:
            is_withdrawn = current is not None and picker.agree(current.value, later.value)
            current = later.unclear() if is_withdrawn else current
        else:
            current = later if current is None else _by_weight(picker, current, later, statements[0])
    return current


def _by_weight(
    picker: Picker[T], current: Statement[T], later: Statement[T], first: Statement[T]
) -> Statement[T]:
    agrees = picker.agree(current.value, later.value)
    if later.weight is Weight.SIDE:
        return later.unclear() if current.weight is Weight.SIDE and not agrees else current
    if agrees:
        return replace(later, weight=max(later.weight, current.weight))
    if current.weight is Weight.SIDE or change_of_mind(picker, current.value, later.span.start):
        return later
    if later.weight is Weight.WEAK:
        if current.weight is Weight.WEAK or current.value.parsed is None:
            return later if later.concludes else later.unclear()
        return later.unclear() if later.concludes else current
    return later if current.weight is Weight.WEAK else _by_wording(picker, current, later, first)


def _by_wording(
    picker: Picker[T], current: Statement[T], later: Statement[T], first: Statement[T]
) -> Statement[T]:
    """Chooses between two firm statements that differ, with no word of correction between them."""
    reply, start = picker.reply, later.span.start
    # "#### 18" ends a solution, so a second one answers something else.
    if later.form == "hashes":
        return current if current.form == "hashes" else later
    # Boxes with equations in them are steps.
    is_step = later.form == "box" and reply.has("=", current.span.start, later.span.end)
    if later.form == current.form and not is_step and not reply.has(r"[^\W\d_]{2}", current.span.end, start):
        is_outweighed = later.weight > current.weight or picker.agree(first.value, later.value)
        return later if is_outweighed else later.unclear()
    if later.form == "label" and _is_cited(reply, start):
        return current if picker.kind.topic is Topic.VERDICT and current is first else later.unclear()
    if current.value.parsed is None or (later.weight is Weight.FINAL and reply.opens_sentence(start)):
        return later
    clause, end = reply.clause_start(start), reply.sentence_at(start).span.end
    if not later.concludes and reply.has("<would>", clause, end) and not picker.question.asks("<would if>"):
        return current
    # "Without tax, the answer is 150" answers another question.
    is_qualified = not later.concludes and reply.starts(r" ?(?:<within>|as an?\b|without)", clause, start)
    is_direct = later.concludes or reply.opens_sentence(start)
    if current.form in ("box", "hashes") and current.weight is not Weight.FINAL:
        # Intermediate results are boxed too.
        ends_a_step = not is_qualified and (is_direct or reply.follows(r"[,:] |<and> ", start))
        if later.form == "box" or ends_a_step:
            return later
        is_restated = reply.starts(rf"as an? |.*<about>{LEAD}\Z", clause, later.value.span.start)
        return current if is_restated else later.unclear()
    is_formula = later.form == "box" and reply.has("[=≈]", *later.span)
    if is_qualified or (not later.concludes and (is_formula or later.weight < current.weight)):
        return current
    lead_up = max(current.span.end, reply.paragraph_start(start))
    is_supposed = reply.has("<if would unreal others elsewhere>", lead_up, end)
    return later if is_direct and not is_supposed else later.unclear()


def _is_cited(reply: Reply, position: int) -> bool:
    """Whether the position is on a line that continues an unfinished sentence."""
    index = reply.index_at(position)
    sentence, before = reply.sentences[index], reply.sentences[max(index - 1, 0)]
    if sentence.opens_paragraph or before.line == sentence.line or before.block != "text":
        return False
    is_unfinished = reply.has(r"(?:[a-z]+ ){2}[a-z]+:?\Z", *before.span) is not None
    return is_unfinished and not reply.has("<so answer verdict rating>|=", *before.span)
