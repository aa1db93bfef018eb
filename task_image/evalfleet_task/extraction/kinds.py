"""The interface through which a scorer describes how its kind of value is written."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from evalfleet_task.extraction.edits import Span
from evalfleet_task.extraction.reply import Reply

T = TypeVar("T")


class Topic(StrEnum):
    """What to look for. Each value names the entries of `words.yaml` that announce it."""

    ANSWER = "answer"
    CHOICE = "answer choice"
    # "Answer" is left out, because a judge says "the answer is" about the reply that it grades.
    VERDICT = "verdict rating"


@dataclass(frozen=True, slots=True)
class Value(Generic[T]):
    span: Span
    # None if the text in a value's place is not exactly one value.
    parsed: T | None
    # True if the text is a value in any context, like "18" or "(B)", and unlike "B" or "Paris".
    is_plain: bool = True
    # The start of the equation whose result this is. The picker sets it.
    equation: int | None = None


class Kind(ABC, Generic[T]):
    topic = Topic.ANSWER
    # True if the last value of unmarked working is the result, whatever the wording.
    ends_working = False

    @abstractmethod
    def find(self, reply: Reply, span: Span) -> list[Value[T]]:
        """All values that begin in the span, in order. The span is a sentence or part of one."""

    def enclosed(self, reply: Reply, span: Span) -> list[Value[T]]:
        """Like `find`, for the content of a box or a tag."""
        return self.find(reply, span)

    def same(self, one: T, other: T) -> bool:
        return one == other

    def may_open(self, reply: Reply, value: Value[T], *, is_alone: bool) -> bool:
        """Whether a value that opens the reply is its answer. `is_alone` means it fills the sentence."""
        return is_alone
