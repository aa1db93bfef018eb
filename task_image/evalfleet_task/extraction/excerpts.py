"""The parts of a long reply that are read, so that reading takes about the same time at any length."""

from collections.abc import Iterator
from itertools import chain

from evalfleet_task.extraction.rewriting import Edit, Span
from evalfleet_task.extraction.words import places_of, words_of

# In characters.
WHOLE, HEAD, TAIL = 4000, 200, 1000
_BEFORE, _AFTER = 200, 600
# How far an excerpt is widened to begin and end with a line.
_SLACK = 300
_MOST_MARKERS = 20
OMITTED = "[…]"
_SIGNS = ("boxed", "####", "[[", "<json", "of_box")


def edges(text: str) -> list[Span]:
    return [Span(0, len(text))] if len(text) <= WHOLE else [Span(0, HEAD), Span(len(text) - TAIL, len(text))]


def near(position: int) -> Span:
    return Span(max(position - _BEFORE, 0), position + _AFTER)


def to_read(text: str, nouns: str, question: str, language: str | None) -> Iterator[list[Span]]:
    """The edges, if the answer may lie at the end. Then those with the last places that may announce one."""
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
            # A block of code must stay one, and prose must stay prose.
            fence = "```\n" * (text.find("`", done, start) >= 0 and text.count("```", done, start) % 2)
            yield Edit(done, start, f"\n\n{OMITTED}\n\n{fence}")
        done = max(done, _boundary(text, end + _SLACK, end) if end + _SLACK < len(text) else len(text))


def _boundary(text: str, latest: int, earliest: int) -> int:
    """After the last line in between, or else the last sentence or word."""
    ends = (at + len(end) for end in ("\n", ". ", " ") if (at := text.rfind(end, earliest, latest)) >= 0)
    return next(ends, earliest)
