"""Applies a user's `scorer.pattern` to a reply."""

from collections import deque
from functools import lru_cache

import regex

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.scorers import Scorer
from evalfleet_api.text import quote
from evalfleet_task.extraction import extra_questions
from evalfleet_task.process.bounding import OverrunError, bounded

# The limit for one search. The standard library's `re` has no timeout, so `regex` is used.
TIME_LIMIT_SECONDS = 10.0

_HEADING = regex.compile(r"\W*+(\w++[:：])")


def locate(settings: Scorer, output: str, question: str = "") -> tuple[int, int] | None:
    """The span of the last match's first matched group, else of that match. With no pattern, the reply's."""
    pattern = settings.pattern
    if pattern is None:
        return 0, len(output)
    flags = regex.IGNORECASE if settings.ignore_case else 0
    own = extra_questions.own_part(
        output, lambda text: _last_match(pattern, flags, text) is not None, question
    )
    # A pattern that contains "Question:" is meant to match the further question.
    heading = _HEADING.match(output, len(own))
    match = _last_match(pattern, flags, output if heading and heading[1] in pattern else own)
    if match is None:
        return None
    return match.span(next((index for index, text in enumerate(match.groups(), 1) if text is not None), 0))


@lru_cache(maxsize=16)
def compiled(pattern: str, flags: int = 0) -> regex.Pattern[str]:
    try:
        # `regex` unrolls counted repeats, so compiling (a{9999}){9999} takes gigabytes.
        return bounded(lambda: regex.compile(pattern, flags))
    except (regex.error, OverrunError, RecursionError) as error:
        raise InvalidInputError(
            f"scorer.pattern: {quote(pattern)} cannot be used ({error}); correct it"
        ) from None


def _last_match(pattern: str, flags: int, text: str) -> regex.Match[str] | None:
    try:
        matches = compiled(pattern, flags).finditer(text, timeout=TIME_LIMIT_SECONDS)
        # Skip empty matches: (\d*) also matches at the end of every reply.
        last = deque((match for match in matches if match.end() > match.start() or any(match.groups())), 1)
    except (TimeoutError, MemoryError):
        raise PermanentError(
            f"scorer.pattern: {quote(pattern)} did not get through a reply of {len(text):,} characters in "
            f"{TIME_LIMIT_SECONDS:g} seconds; rewrite repeats that overlap, such as (a+)+ or .*.*"
        ) from None
    return last[0] if last else None
