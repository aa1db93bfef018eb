"""The scorers that read a number or a letter out of prose."""

from dataclasses import replace

from evalfleet_api.text import quote
from evalfleet_task.scorers import numbers, options
from evalfleet_task.scorers.base import Grade, Reference, TextScorer, UnusableRowError
from evalfleet_task.scorers.numerals import Number


class NumberScorer(TextScorer):
    def prepare(self, reference: Reference) -> Reference:
        number = numbers.read_gold(reference.gold)
        if number is None:
            problem = f"the Number scorer cannot read one number in {quote(reference.gold)}"
            raise UnusableRowError(f"{problem}; write it like 1234.5, or choose another scorer")
        return replace(reference, gold=str(number))

    def grade(self, output: str, reference: Reference) -> Grade:
        return self._grade(numbers.read_number(output, reference.question), reference)

    def grade_cut_off(self, output: str, reference: Reference) -> Grade:
        return self._grade(numbers.read_number(output, reference.question, only_marked=True), reference)

    def _grade(self, found: Number | None, reference: Reference) -> Grade:
        expected = numbers.read_gold(reference.gold)
        if expected is None:
            raise ValueError(f"the right answer {quote(reference.gold)} is not a number")
        return (
            self.unparsed() if found is None else Grade(str(found), {"accuracy": int(found.equals(expected))})
        )


class OptionScorer(TextScorer):
    def grade(self, output: str, reference: Reference) -> Grade:
        return _by_letter(options.read_option(output, reference.choices, reference.question), reference)

    def grade_cut_off(self, output: str, reference: Reference) -> Grade:
        return _by_letter(
            options.read_option(output, reference.choices, reference.question, cut_off=True), reference
        )


def _by_letter(letter: str | None, reference: Reference) -> Grade:
    return Grade(letter, {"accuracy": int(letter == reference.gold)})
