"""What a scorer tells the reader: how its kind of value is written."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from evalfleet_task.extraction.reply import Reply
from evalfleet_task.extraction.rewriting import Span

T = TypeVar("T")


class Topic(StrEnum):
    """What is looked for, as the entries of `words.yaml` that announce it."""

    ANSWER = "answer"
    CHOICE = "answer choice"
    # A judge says "the answer is" of the reply that it grades.
    VERDICT = "verdict rating"


@dataclass(frozen=True, slots=True)
class Value(Generic[T]):
    span: Span
    # None where something stands in a value's place, and is no one value.
    parsed: T | None
    # Whether it is plainly one wherever it stands, as "18" and "(B)" are, and "B" and "Paris" are not.
    is_plain: bool = True
    # Where the equation begins that it is the result of. The reader sets it.
    equation: int | None = None


class Kind(ABC, Generic[T]):
    topic = Topic.ANSWER
    # Whether the last value of unmarked working is its result, however it is worded.
    ends_working = False

    @abstractmethod
    def find(self, reply: Reply, span: Span) -> list[Value[T]]:
        """All that begin in a sentence, or in part of one, in order. It knows nothing of the right answer."""

    def enclosed(self, reply: Reply, span: Span) -> list[Value[T]]:
        """The same in a box or a tag, which holds little else."""
        return self.find(reply, span)

    def same(self, one: T, other: T) -> bool:
        return one == other

    def may_open(self, reply: Reply, value: Value[T], *, is_alone: bool) -> bool:
        """Whether one that opens the reply is its answer. `is_alone`: it is all of the first sentence."""
        return is_alone
