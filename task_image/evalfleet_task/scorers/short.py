"""The ShortAnswer scorer. The form of the right answer decides what kind of value is extracted."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from evalfleet_task.extraction import Kind, Reading
from evalfleet_task.extraction.normalising import plain
from evalfleet_task.scorers import phrases
from evalfleet_task.scorers.base import Grade, Reference
from evalfleet_task.scorers.numbers import Numbers, read_gold
from evalfleet_task.scorers.options import Choices
from evalfleet_task.scorers.phrases import Phrase, Phrases, YesOrNo
from evalfleet_task.scorers.reading import ReadingScorer

# An unmarked reply with this many words more than the right answer is a sentence, not an answer.
_SPARE_WORDS = 2
_BRACKETED = re.compile(r"\(([A-Z])\)")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


class ShortAnswerScorer(ReadingScorer):
    takes_several_answers = True

    def _grade(self, output: str, reference: Reference, *, cut_off: bool) -> Grade:
        # A reply that ends on a value of the right kind need not be read a second time, for words.
        read_phrase = cache(lambda: self._read(output, Phrases(), reference, cut_off=cut_off))
        grades = []
        for gold in (phrases.bare(plain(answer)) for answer in reference.answers):
            if typed := self._kind_of(gold, reference):
                reading = self._read(output, typed[0], reference, cut_off=cut_off)
                later = _later(read_phrase, reading, output) if reading else None
                grades.append(_by_value(reading, *typed, later))
            else:
                grades.append(_by_words(read_phrase(), gold))
        if graded := [grade for grade in grades if grade]:
            return max(graded, key=lambda grade: grade.scores["accuracy"])
        # A stated answer of the wrong kind is graded as wrong instead of unparsed.
        phrase = read_phrase()
        if phrase and phrase.value and phrase.is_marked:
            return Grade(phrase.value.words, {"accuracy": 0}, span=phrase.span)
        return self._unread(phrase)

    def _kind_of(self, gold: str, reference: Reference) -> tuple[Kind[Any], Any] | None:
        """The kind of the right answer and its parsed value, or None for a phrase."""
        if letter := _BRACKETED.fullmatch(gold):
            return Choices(()), letter[1]
        if gold.lower() in phrases.YES_OR_NO:
            return YesOrNo(), gold.lower()
        if _NUMBER.fullmatch(gold):
            return Numbers(self.decimal_sign, reference.question), read_gold(gold)
        return None


def _later(
    read_phrase: Callable[[], Reading[Phrase] | None], reading: Reading[Any], output: str
) -> Phrase | None:
    """An answer in words that the reply states below a letter, a number or a yes."""
    phrase = read_phrase() if "\n" in output[reading.span.end :] else None
    is_below = phrase and phrase.is_marked and "\n" in output[reading.span.end : phrase.span.start]
    return phrase.value if phrase and is_below else None


def _by_value(
    reading: Reading[Any] | None, kind: Kind[Any], right: Any, later: Phrase | None
) -> Grade | None:
    if reading is None or reading.value is None or (later and str(reading.value).lower() not in later.words):
        return None
    shown = f"({reading.value})" if isinstance(kind, Choices) else str(reading.value)
    return Grade(shown, {"accuracy": int(kind.same(reading.value, right))}, span=reading.span)


def _by_words(reading: Reading[Phrase] | None, gold: str) -> Grade | None:
    if reading is None or (phrase := reading.value) is None:
        return None
    right = phrases.words(gold.removeprefix("The "))
    if right in phrase.forms:
        return Grade(right, {"accuracy": 1}, span=reading.span)
    is_prose = not reading.is_marked and len(phrase.words.split()) > len(right.split()) + _SPARE_WORDS
    return None if is_prose else Grade(phrase.words, {"accuracy": 0}, span=reading.span)
