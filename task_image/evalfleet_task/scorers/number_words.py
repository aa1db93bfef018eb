"""Words that multiply a numeral, as in "5 million", and whole numbers that are spelled out."""

import re
from fractions import Fraction
from functools import lru_cache

from evalfleet_task.extraction import Reply, Span, Value
from evalfleet_task.extraction.picker import LEAD
from evalfleet_task.extraction.words import Words
from evalfleet_task.scorers.numerals import CURRENCIES, Number

_SHORT_SCALE = re.compile(r"[kKmb]\b| ?(?:M|B|MM|mn|bn)\b")
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9}
_MONEY = re.compile(rf"(?:[{CURRENCIES}]|USD|EUR) ?-?[\d.,]+\Z")
_ABOUT_HEAT = re.compile(r"kelvin|temperature|\d ?k\b|°")

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_DIGITS = (
    {word: value for value, word in enumerate(_SMALL.split())}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {sign: value for value, sign in enumerate("零一二三四五六七八九")}
    | {"两": 2}
)
_FACTORS = {
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "十": 10,
    "百": 100,
    "千": 10**3,
    "万": 10**4,
}
_WORD = re.compile("|".join(sorted(_DIGITS | _FACTORS, key=len, reverse=True)))
# Matches only where a value is expected, with at most a unit after it: "one" and 一 have other uses.
_SPELLED = (
    rf"{LEAD}(?P<number>(?:{_WORD.pattern})(?:(?:[ -]|(?<=d) and )?(?:{_WORD.pattern})){{0,12}})"
    rf"(?: (?!of|more|less|third|half|halves|quarter|\w+ths?\b|{_WORD.pattern}|moment|second)[a-z]+s"
    r"|[个只元人天本岁次米名辆张条件]\w{0,2})?"
    r"(?:[.!。]|$|, (?!<or and>))"
)


def scale(reply: Reply, numeral: Span, question: str) -> tuple[int, Span]:
    """The factor that the words beside a numeral give it, and the span that includes those words."""
    start, end = numeral
    if short := _SHORT_SCALE.match(reply.text, end):
        # Without a currency, 5M may be metres or moles, and 300K a temperature.
        is_thousands = short[0] == "k" or (short[0] == "K" and not _ABOUT_HEAT.search(question.lower()))
        if is_thousands or _MONEY.search(reply.text, max(start - 5, 0), end):
            return _SHORT_SCALES[short[0].strip()[0].lower()], Span(start, short.end())
    after, before = _scales(reply.words)
    for word, factor in before:
        if found := reply.follows(word, start):
            return factor, Span(found.start(), end)
    total = 1
    for word, factor in after:
        if found := reply.starts(word, end):
            # To "how many million?", 5 million is 5.
            is_asked = re.search(
                rf"(?:\bin |how many |多少|几|何){re.escape(found[0].strip())}", question.lower()
            )
            total, end = total * (1 if is_asked else factor), found.end()
    return total, Span(start, end)


@lru_cache(maxsize=64)
def _scales(words: Words) -> tuple[list[tuple[str, int]], list[tuple[str, int]]]:
    """The scale words that follow a numeral, smallest first as in "2 hundred thousand", and those before."""
    after, before = [], []
    for language in words.languages:
        ends = r"(?![^\W\d])" if language.get("spaced", True) else ""
        after += [
            (rf" {{0,2}}(?:{word}){ends}", factor) for word, factor in language.get("scales", {}).items()
        ]
        before += [(rf"\b(?:{word}) ", factor) for word, factor in language.get("scalesBefore", {}).items()]
    return sorted(after, key=lambda item: item[1]), before


def spelled(reply: Reply, span: Span) -> list[Value[Number]]:
    """Finds a number that is spelled out in English or Chinese."""
    found = reply.starts(_SPELLED, *span) or reply.has(rf"(?:<is gives>|有|:){_SPELLED}", *span)
    value = found and _sum_of(_WORD.findall(found["number"]))
    if not found or value is None:
        return []
    return [Value(Span(*found.span("number")), Number(Fraction(value)), is_plain=False)]


def _sum_of(words: list[str]) -> int | None:
    """None if the words are not one number, as in "two three"."""
    total = group = digits = 0
    for word in words:
        if word in _DIGITS:
            if digits and not (digits % 10 == 0 and _DIGITS[word] < 10):
                return None
            digits += _DIGITS[word]
        elif _FACTORS[word] < 1000 or word == "千":
            group, digits = group + (digits or 1) * _FACTORS[word], 0
        else:
            total, group, digits = total + (group + digits or 1) * _FACTORS[word], 0, 0
    # 三万五 is 35,000.
    is_shortened = len(words) > 1 and words[-2] in "百千万" and words[-1] in _DIGITS
    return None if is_shortened else total + group + digits
