"""A normalised reply, with the queries that the extraction rules use."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

from evalfleet_task.extraction import layout
from evalfleet_task.extraction.edits import Rewritten, Span
from evalfleet_task.extraction.layout import Sentence
from evalfleet_task.extraction.normalising import Mark, Normalised
from evalfleet_task.extraction.words import Words, is_written_in, words_of

_START = attrgetter("span.start")


class Reply:
    """Spans refer to `text`, which is normalised. `lowered` is the same text in lower case."""

    def __init__(self, normalised: Normalised, language: str | None, steps: Sequence[Rewritten] = ()) -> None:
        """`steps` are the rewrites that led from the model's output to the input of `normalised`."""
        self.normalised = normalised
        self.text = normalised.plain.text
        self.lowered = self.text.lower()
        self.words: Words = words_of(self.lowered, language)
        self._steps = [*steps, normalised.plain]

    @cached_property
    def sentences(self) -> list[Sentence]:
        unbroken = self.marked("maths") + self.marked("box")
        return layout.sentences(self.normalised.source, self.lowered, self.words, unbroken)

    @cached_property
    def has_decimal_comma(self) -> bool:
        """Whether the reply is in a language with a decimal comma. A stray "Los Angeles" does not count."""
        return any(
            language.get("decimalSign") == "," and is_written_in(self.lowered, language)
            for language in self.words.languages
        )

    def index_at(self, position: int) -> int:
        """The index of the sentence that contains or precedes the position."""
        return max(bisect_right(self.sentences, position, key=_START) - 1, 0)

    def sentence_at(self, position: int) -> Sentence:
        return self.sentences[self.index_at(position)]

    def marked(self, mark: Mark) -> list[Span]:
        return self.normalised.marks[mark]

    def is_marked(self, span: Span, *marks: Mark) -> bool:
        return any(
            outer.start < span.end and span.start < outer.end for m in marks for outer in self.marked(m)
        )

    def starts(self, template: str, start: int, end: int | None = None) -> re.Match[str] | None:
        """Templates have the syntax of `Words`."""
        return self.words[template].match(self.lowered, start, len(self.lowered) if end is None else end)

    def has(self, template: str, start: int, end: int) -> re.Match[str] | None:
        return self.words[template].search(self.lowered, start, end)

    def is_just(self, template: str, start: int, end: int) -> re.Match[str] | None:
        return self.words[template].fullmatch(self.lowered, start, end) if start <= end else None

    def follows(self, template: str, position: int, earliest: int = 0) -> re.Match[str] | None:
        """Matches a template that ends exactly at the position."""
        return self.has(rf"(?:{template})\Z", max(position - 40, earliest), position)

    def opens_sentence(self, position: int) -> bool:
        """Whether the position starts its sentence, with at most a "so" before it."""
        start = self.sentence_at(position).span.start
        return position <= start or self.is_just(r"(?:[\W\d_]|<so>)*", start, position) is not None

    def clause_start(self, position: int) -> int:
        """The start of the position's clause. In "Many say A, but it is B", B's clause starts after "but"."""
        start = self.sentence_at(position).span.start
        turns = self.words["<but>|[;—]|, ?<so>"].finditer(self.lowered, start, position)
        return max((turn.start() + 1 if turn[0][0] == "," else turn.end() for turn in turns), default=start)

    def paragraph_start(self, position: int) -> int:
        before = self.sentences[: self.index_at(position) + 1]
        return next((part.span.start for part in reversed(before) if part.opens_paragraph), 0)

    def is_in_quotes(self, position: int) -> bool:
        """Whether the position is in a quotation that starts after the beginning of its line."""
        before = self.text[self.sentence_at(position).line.start : position]
        return before.count('"') % 2 == 1 and not before.startswith('"')

    def is_about_another_case(self, position: int, *, strictly: bool) -> bool:
        """Judges by the position's clause and, unless `strictly`, by the sentence that leads up to it."""
        index = self.index_at(position)
        start = self.clause_start(position)
        if not strictly and index and start == self.sentences[index].span.start:
            previous = self.sentences[index - 1]
            leads_in = not self.sentences[index].opens_paragraph or self.text[previous.span.end - 1] == ":"
            start = previous.span.start if leads_in else start
        return self.has("<elsewhere>", start, position) is not None

    def trimmed(self, start: int, end: int) -> Span:
        text = self.text[start:end]
        first = end - len(text.lstrip())
        return Span(first, first + len(text.strip()))

    def original(self, span: Span) -> Span:
        for step in reversed(self._steps):
            start, end = step.back(span)
            span = Span(start, max(start, end))
        return span
