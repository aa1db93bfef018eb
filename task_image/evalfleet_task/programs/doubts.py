"""A reply that was cut off gets no credit for an answer that it went on to doubt."""

from collections.abc import Callable

from evalfleet_task.extraction import Span, extra_questions
from evalfleet_task.extraction.doubts import doubts
from evalfleet_task.scorers import Grade


def standing_doubt(text: str, grade: Grade, read: Callable[[str], str | None], question: str) -> str | None:
    """The words of its last doubt, unless it gave its answer after them. `read` finds a text's answer."""
    answer = str(grade.extracted)
    # A program's comment, or the answer "maybe", is part of the answer.
    found = [
        doubt
        for doubt in doubts(text, Span(*grade.span or (0, 0)))
        if text[slice(*doubt)].strip() not in answer
    ]
    # A base model that has gone on to a question of its own had finished its reply.
    if not found or extra_questions.own_part(text, lambda before: read(before) is not None, question) != text:
        return None
    # The first word keeps what follows a doubt from passing for a bare answer at the start of a reply.
    if read("Then…" + text[found[-1].end :]) == answer:
        return None
    return text[slice(*found[-1])].strip()
