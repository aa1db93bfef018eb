"""The base of the scorers that use `extraction` to find the answer."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace

from evalfleet_api.scorers import Scorer
from evalfleet_api.text import quote
from evalfleet_task.extraction import Kind, Reading, Reply, read
from evalfleet_task.extraction.kinds import T
from evalfleet_task.extraction.words import languages
from evalfleet_task.scorers.base import Grade, Reference, TextScorer, UnusableRowError
from evalfleet_task.scorers.numerals import Sign


def declared_sign(settings: Scorer) -> Sign | None:
    if settings.decimal_sign or not settings.language:
        return settings.decimal_sign
    return "," if languages()[settings.language].get("decimalSign") == "," else "."


def sign_in(reply: Reply, declared: Sign | None) -> Sign:
    """If no sign is declared, a reply in a language with a decimal comma may use either sign."""
    return declared or ("either" if reply.has_decimal_comma else ".")


class ReadingScorer(TextScorer):
    @property
    def decimal_sign(self) -> Sign | None:
        return declared_sign(self.settings)

    def grade(self, output: str, reference: Reference) -> Grade:
        return self._grade(output, reference, cut_off=False)

    def grade_cut_off(self, output: str, reference: Reference) -> Grade:
        return self._grade(output, reference, cut_off=True)

    @abstractmethod
    def _grade(self, output: str, reference: Reference, *, cut_off: bool) -> Grade: ...

    def _read(self, output: str, kind: Kind[T], reference: Reference, *, cut_off: bool) -> Reading[T] | None:
        return read(output, kind, reference.question, language=self.settings.language, cut_off=cut_off)

    def _unread(self, reading: Reading[T] | None) -> Grade:
        """An unparsed grade, with the span that could not be parsed if there is one."""
        return replace(self.unparsed(), span=reading.span if reading else None)

    def _read_gold(self, gold: str, by_sign: Callable[[str, Sign], T | None]) -> T | None:
        """Refuses an ambiguous number: translated datasets such as MGSM may keep English ones like 2,125."""
        value = by_sign(gold, self.decimal_sign or ".")
        is_implied = self.decimal_sign == "," and not self.settings.decimal_sign
        if is_implied and (other := by_sign(gold, ".")) not in (None, value):
            raise UnusableRowError(
                f"{quote(gold)} is {value} in the scorer's language and {other} in English; write it with no "
                'sign between thousands, or set scorer.decimalSign to "," if the answers follow the language'
            )
        return value
