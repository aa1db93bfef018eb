"""The Number scorer."""

import re
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from evalfleet_api.text import quote
from evalfleet_task.extraction import Kind, Reply, Span, Value, read
from evalfleet_task.scorers import number_words, numerals
from evalfleet_task.scorers.base import Grade, Reference, UnusableRowError
from evalfleet_task.scorers.numerals import CURRENCIES, Number, Sign
from evalfleet_task.scorers.reading import ReadingScorer, sign_in

_WHOLE_NUMBER = re.compile(r"[0-9]{1,30}")
# A spreadsheet may mean minus twelve by (12) or 12-.
_ACCOUNTING_NEGATIVE = re.compile(rf"\([{CURRENCIES}]?[\d.,]++\)|[\d.,]++-")
# In a box, one letter straight after a number is a variable, unless it is a common unit.
_UNKNOWN = re.compile(r"\d(?:[A-Za-z]\b(?<![gkmhsLKMB])|!)|\b[A-Za-z] ?[-+]|[-+] ?[A-Za-z]\b")
_WORDS_OR_MARKS = re.compile(r"(?<![\\\w{])[^\W\d]{2}|[#\n]|boxed")
_OPERATION = re.compile(r"\\[A-Za-z]+(?<!frac)\b|[<>≤≥]")


class Numbers(Kind[Number]):
    ends_working = True

    def __init__(self, decimal_sign: Sign | None, question: str = "") -> None:
        self._sign = decimal_sign
        self._question = question

    def find(self, reply: Reply, span: Span) -> list[Value[Number]]:
        values: list[Value[Number]] = []
        last_factor = 1
        for numeral in numerals.find(reply.text, *span):
            digits = Span(max(numerals.start_of(numeral), span.start), numeral.end())
            factor, at = number_words.scale(reply, digits, self._question)
            number = numerals.value_of(numeral, sign_in(reply, self._sign))
            # After another number, "minus" subtracts.
            minus = reply.follows(rf"(?<![\d)] )<negative> ?[{CURRENCIES}]?", at.start, span.start)
            if number and (minus or factor != 1):
                number = replace(number, value=number.value * (-factor if minus else factor))
            at = Span(minus.start(), at.end) if minus else at
            if last_factor > factor and reply.is_just(" ?", values[-1].span.end, at.start):
                # 3万5千 and 2 lakh 500 are one number each. 3万5 may be 35,000.
                first = values.pop()
                is_sum = first.parsed and number and number.value >= 10
                number = (
                    Number(first.parsed.value + number.value) if is_sum and first.parsed and number else None
                )
                at = Span(first.span.start, at.end)
            values.append(Value(at, number))
            last_factor = factor
        return values or number_words.spelled(reply, span)

    def enclosed(self, reply: Reply, span: Span) -> list[Value[Number]]:
        """A formula is no number, whatever numbers it holds."""
        text = reply.text[slice(*span)]
        if _UNKNOWN.search(text) or _OPERATION.search(text.rpartition("=")[2]):
            return [Value(span, None)]
        values = self.find(reply, span)
        if text.startswith("- ") and values and (number := values[0].parsed):
            values[0] = Value(Span(span.start, values[0].span.end), replace(number, value=-number.value))
        return values

    def same(self, one: Number, other: Number) -> bool:
        return one.equals(other)


# Cached, because a right answer is parsed in planning and again for every reply.
@lru_cache(maxsize=1024)
def read_gold(answer: str, decimal_sign: Sign = ".") -> Number | None:
    """Reads a right answer like a reply, so that it may be a worked solution."""
    if _WHOLE_NUMBER.fullmatch(answer):
        return Number(Fraction(int(answer)))
    if _ACCOUNTING_NEGATIVE.fullmatch(answer.strip()):
        return None
    # Several numbers with no word among them are a formula, which is read as strictly as a box.
    is_formula = len(numerals.find(answer, 0, len(answer))) > 1 and not _WORDS_OR_MARKS.search(answer)
    reading = read(rf"\boxed{{{answer}}}" if is_formula else answer, Numbers(decimal_sign))
    return reading.value if reading else None


class NumberScorer(ReadingScorer):
    def prepare(self, reference: Reference) -> Reference:
        number = self._read_gold(reference.gold, read_gold)
        if number is None:
            problem = f"the Number scorer cannot read one number in {quote(reference.gold)}"
            remedy = "write it like 1234.5, set scorer.decimalSign, or choose another scorer"
            raise UnusableRowError(f"{problem}; {remedy}")
        return replace(reference, gold=str(number))

    def _grade(self, output: str, reference: Reference, *, cut_off: bool) -> Grade:
        expected = read_gold(reference.gold)
        if expected is None:
            raise ValueError(f"the right answer {quote(reference.gold)} is not a number")
        kind = Numbers(self.decimal_sign, reference.question)
        reading = self._read(output, kind, reference, cut_off=cut_off)
        if reading is None or reading.value is None:
            return self._unread(reading)
        return Grade(str(reading.value), {"accuracy": int(reading.value.equals(expected))}, span=reading.span)
