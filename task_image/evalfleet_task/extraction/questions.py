"""What the question shows about a reply's values: which were given, and what was asked for."""

from functools import cached_property
from typing import Generic

from evalfleet_task.extraction.kinds import Kind, T
from evalfleet_task.extraction.normalising import Normalised
from evalfleet_task.extraction.reply import Reply

# Only this many characters at the end of the question are read.
_LONGEST = 2000


class Question(Generic[T]):
    """The question is parsed lazily, since most replies can be read without it."""

    def __init__(self, text: str, kind: Kind[T], language: str | None) -> None:
        self._text = text[-_LONGEST:]
        self._kind = kind
        self._language = language

    def gives(self, value: T | None) -> bool:
        return value is not None and any(self._kind.same(value, given) for given in self._given)

    def asks(self, template: str) -> bool:
        """Whether the template matches the last sentence with a question mark, or else the last sentence."""
        read = self._read
        asking = [part for part in read.sentences if "?" in read.text[slice(*part.span)]] or read.sentences
        return any(read.has(template, *part.span) for part in asking[-1:])

    @cached_property
    def units(self) -> tuple[str, ...]:
        """The first letters of the word after "how many", so that its singular matches too."""
        read = self._read
        asked = read.has(r"<asks> ?(?:([^\W\da-z])|(?:\S+[-\d]\S* )?([a-z]{3}))", 0, len(read.text))
        return tuple(filter(None, asked.groups())) if asked else ()

    @cached_property
    def _read(self) -> Reply:
        return Reply(Normalised(self._text), self._language)

    @cached_property
    def _given(self) -> list[T]:
        values = (value for part in self._read.sentences for value in self._kind.find(self._read, part.span))
        return [value.parsed for value in values if value.parsed is not None]
