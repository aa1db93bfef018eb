"""Chooses the parts of a long reply to read, so that extraction time hardly depends on length."""

from collections.abc import Iterator
from itertools import chain

from evalfleet_task.extraction.edits import Edit, Span
from evalfleet_task.extraction.words import places_of, words_of

# These lengths are in characters.
WHOLE, HEAD, TAIL = 4000, 200, 1000
_BEFORE, _AFTER = 200, 600
# How far an excerpt may be widened to reach a line boundary.
_SLACK = 300
_MOST_MARKERS = 20
OMITTED = "[…]"
_SIGNS = ("boxed", "####", "[[", "<json", "of_box")


def edges(text: str) -> list[Span]:
    return [Span(0, len(text))] if len(text) <= WHOLE else [Span(0, HEAD), Span(len(text) - TAIL, len(text))]


def near(position: int) -> Span:
    return Span(max(position - _BEFORE, 0), position + _AFTER)


def to_read(text: str, nouns: str, question: str, language: str | None) -> Iterator[list[Span]]:
    """Yields the spans to try: the edges if the tail has an answer marker, then also earlier markers."""
    kept = edges(text)
    if len(kept) == 1:
        yield kept
        return
    words = words_of(f"{question[-HEAD:]} {text[:HEAD]} {text[-TAIL:]}".lower(), language)

    def places(part: str) -> list[int]:
        return sorted(chain(words.places(part, nouns), *(places_of(sign, part) for sign in _SIGNS)))

    if is_at_end := places(text[-TAIL:]):
        yield kept
    found = places(text[:-TAIL])[-_MOST_MARKERS:]
    if found or not is_at_end:
        yield kept + list(map(near, found))


def omissions(text: str, kept: list[Span]) -> Iterator[Edit]:
    done = 0
    for start, end in sorted(kept):
        start = _boundary(text, start, max(start - _SLACK, 0))
        if start > done:
            # Keep the fences balanced, so that code stays code and prose stays prose.
            fence = "```\n" * (text.find("`", done, start) >= 0 and text.count("```", done, start) % 2)
            yield Edit(done, start, f"\n\n{OMITTED}\n\n{fence}")
        done = max(done, _boundary(text, end + _SLACK, end) if end + _SLACK < len(text) else len(text))


def _boundary(text: str, latest: int, earliest: int) -> int:
    """The position after the last line break in the range, or else after the last sentence or word."""
    ends = (at + len(end) for end in ("\n", ". ", " ") if (at := text.rfind(end, earliest, latest)) >= 0)
    return next(ends, earliest)
