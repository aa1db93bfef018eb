"""An edited text that maps positions between the original and the result."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


class Edit(NamedTuple):
    start: int
    end: int
    new: str


class Rewritten:
    def __init__(self, source: str, edits: Iterable[Edit]) -> None:
        """The edits must be in order, and must not overlap."""
        # The starts and ends of the edits in the old and the new text. The first edit is an empty sentinel.
        self._old: tuple[list[int], list[int]] = ([0], [0])
        self._new: tuple[list[int], list[int]] = ([0], [0])
        parts: list[str] = []
        done = length = 0
        for start, end, new in edits:
            parts += (source[done:start], new)
            length += start - done
            self._old[0].append(start)
            self._old[1].append(end)
            self._new[0].append(length)
            self._new[1].append(length := length + len(new))
            done = end
        self.text = "".join(parts) + source[done:]

    def forward(self, span: Span) -> Span:
        return _moved(span, self._old, self._new)

    def back(self, span: Span) -> Span:
        return _moved(span, self._new, self._old)

    def back_with_edges(self, span: Span) -> Span:
        """Like `back`, but includes whatever was removed just before and after the span."""
        inner, (end, start) = self.back(span), self.back(Span(span.end, span.start))
        return Span(min(start, inner.start), max(end, inner.end))


def _moved(span: Span, here: tuple[list[int], list[int]], there: tuple[list[int], list[int]]) -> Span:
    first = bisect_right(here[0], span.start) - 1
    last = max(bisect_left(here[0], span.end) - 1, 0)
    beyond = span.start - here[1][first]
    start = there[1][first] + beyond if beyond >= 0 else there[0][first]
    return Span(start, there[1][last] + max(span.end - here[1][last], 0))
