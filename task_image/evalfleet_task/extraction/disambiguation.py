"""Chooses the answer among several values in one sentence, as in "The train covers 45 km in 3 hours"."""

from collections.abc import Callable, Iterator

from evalfleet_task.extraction.edits import Span
from evalfleet_task.extraction.kinds import T, Value
from evalfleet_task.extraction.picker import LEAD, Picker

# How many earlier sentences of the working are considered.
_WORKING = 6

_Filter = Callable[[list[Value[T]]], list[Value[T]]]


def intended(picker: Picker[T], values: list[Value[T]], span: Span) -> Value[T]:
    """The intended value. It is unparsed if no heuristic tells the candidates apart."""
    filters = _filters(picker, span)
    while not all(picker.agree(values[0], value) for value in values[1:]):
        if (narrow := next(filters, None)) is None:
            return Value(Span(values[0].span.start, values[-1].span.end), None)
        values = narrow(values) or values
    return values[-1]


def _filters(picker: Picker[T], span: Span) -> Iterator[_Filter[T]]:
    """Filters for the candidates, the most reliable first."""
    reply, question = picker.reply, picker.question

    def where(test: Callable[[Value[T]], object]) -> _Filter[T]:
        return lambda values: list(filter(test, values))

    def is_circumstance(value: Value[T]) -> bool:
        return reply.follows(r"(?:<within>(?<!total of)|\bthe)[ $€£¥₹]*+", value.span.start) is not None

    yield lambda values: list(filter(picker.is_result, values[-1:]))
    yield where(lambda value: reply.is_marked(value.span, "bold", "box"))
    yield where(lambda value: value.is_plain)
    yield where(lambda value: reply.text.endswith("%", 0, value.span.end) and question.asks("what percent"))
    yield lambda values: _main_clause(picker, values, span)

    index = reply.index_at(span.start)
    working = [part.span for part in reply.sentences[max(index - _WORKING, 0) : index] if part.role == "own"]
    seen = [value for part in working for value in picker.found(part)]
    results = [
        value
        for part in [*working, span]
        for value in picker.values(part)
        if picker.is_result(value) or (part != span and reply.is_marked(value.span, "box"))
    ]

    def is_news(value: Value[T]) -> bool:
        is_known = question.gives(value.parsed) or any(picker.agree(value, other) for other in seen)
        return not (is_known or is_circumstance(value)) and value.span.start > results[-1].span.start

    # Prefer the last result of the working, unless the sentence goes on to a new number.
    if results:
        yield where(lambda value: picker.agree(value, results[-1]) or is_news(value))
    yield where(lambda value: reply.lowered[value.span.end :].lstrip(" ").startswith(question.units))
    yield where(
        lambda value: not question.gives(value.parsed) and not reply.follows("between ", value.span.start)
    )
    yield where(lambda value: not is_circumstance(value))
    yield where(lambda value: reply.follows(rf"(?:<is gives>|:){LEAD}", value.span.start, span.start))


def _main_clause(picker: Picker[T], values: list[Value[T]], span: Span) -> list[Value[T]]:
    """The values after the sentence's last "so", without those in clauses that give reasons."""
    reply = picker.reply
    opening = reply.starts(r"<because if within>[^\n]*?, ", *span)
    turns = reply.words[r"[,;] ?(?:<and> )?<so>"].finditer(reply.lowered, span.start, values[-1].span.start)
    start = max((found.end() for found in (opening, *turns) if found), default=span.start)
    values = [value for value in values if value.span.start >= start]
    reason = reply.has("<because>", values[0].span.end, span.end) if values else None
    return [value for value in values if not reason or value.span.start < reason.start()]
