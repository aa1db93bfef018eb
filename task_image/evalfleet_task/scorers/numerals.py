"""Finds and parses the numerals in a normalised text.

Every repetition in these patterns is bounded or possessive, so a scan takes linear time.
"""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Literal

# A longer numeral comes from a looping model, and converting digits takes quadratic time.
MAX_NUMERAL_LENGTH = 400
# With "either", 2,5 and 2.5 are both two and a half, and 2,500 and 2.500 both a number of thousands.
Sign = Literal[".", ",", "either"]
CURRENCIES = "$€£¥₹"

_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_SWAPPED = str.maketrans(".,", ",.")

# Digits with whatever joins them, so that "1,5" or "3:30" is refused whole, not read by its tail.
_RUN = r"(?:\d{1,3}+(?:[ ]\d{3}(?![\d/]))++|\d++|(?<![\w.])\.\d++)(?:[.,:']\d++)*+"
_NUMERAL = re.compile(
    rf"""
    (?: (?:(?P<whole>\d{{1,9}}+)(?:[ ]|[ ]and[ ])?)?
        (?: \\frac[ ]?\{{(?P<top>-?[\d.,]{{1,40}}+)\}}[ ]?\{{(?P<bottom>-?[\d.,]{{1,40}}+)\}}
          | \\frac[ ]?(?P<digits>\d\d)
          | (?P<glyph>[¼-¾⅐-⅞])
          | (?<=\ )(?P<proper>\d{{1,2}}+/\d{{1,3}}+)(?![.,/]\d) )
      | (?P<run>{_RUN})
        (?: [eE](?P<exponent>[-+]?\d++)
          | [ ]?[×x*][ ]?10(?:\^[{{(]?(?P<power>[-+]?\d++)[}})]?|(?P<raised>⁻?[⁰¹²³⁴-⁹]++))
          | (?P<divisors>(?:[ ]?/[ ]?{_RUN})++) )?
    )
    (?P<percent>[ ]{{0,2}}+(?:%|per[ ]?cent\b))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DECIMAL = re.compile(
    r"-?(?:\d*+|[1-9]\d{0,2}+(?:(?:,\d{3})++|(?:[ ']\d{3})++|(?:,\d\d(?=,))++,\d{3}))(?:\.\d++)?"
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_MONEY = rf"(?:[{CURRENCIES}] ?)?"
_MINUS_BEFORE = re.compile(
    # A dash that follows a word or a number is a hyphen, a range or a subtraction.
    rf"(?:(?<![A-Za-z\d)%°\-–])(?<![\d%)] )[-–]|(?<=[={{])- |(?<== )- ){_MONEY}\Z"
)
_INDEX_BEFORE = re.compile(r"(?:(?:\^|[A-Za-z]_)[{(]?-?|[A-Za-z](?<![\d ]x)(?<!Rs)(?<!Rp)(?<!USD)(?<!EUR))\Z")
_FORMULA_BEFORE = re.compile(
    r"(?:\\sqrt ?[{\[]?|[√∛]\(?|sqrt\(|\\frac\{|± ?|\\pm ?|\}\{|[\d)] ?\^[{(]?-?"
    r"|[A-Za-zπ]/|(?<![\d'] )(?<!')\b[b-z] ?[-+] ?)\Z"
)
_FORMULA_AFTER = re.compile(r" ?(?:\^|[²³¹⁰⁴-⁹√π]|\\sqrt|\\pi\b|pi\b|\\pm\b|±)|[+][A-Za-z]| \+ [a-z]\b")


@dataclass(frozen=True, slots=True)
class Number:
    value: Fraction
    is_percent: bool = False

    def equals(self, other: "Number") -> bool:
        """50% is 0.5, and it is 50 too: the question "what percentage?" is answered both ways."""
        if self.is_percent == other.is_percent:
            return self.value == other.value
        percent, plain = (self, other) if self.is_percent else (other, self)
        return plain.value in (percent.value, percent.value / 100)

    def __str__(self) -> str:
        """One spelling for each value: a decimal where that is exact, else a fraction."""
        text = str(self.value)
        places = self.value.denominator.bit_length()
        if self.value.denominator > 1 and (scaled := abs(self.value) * 10**places).denominator == 1:
            digits = str(scaled).rjust(places + 1, "0")
            text = f"{'-' * (self.value < 0)}{digits[:-places]}.{digits[-places:]}".rstrip("0")
        return text + "%" * self.is_percent


def find(text: str, start: int, end: int) -> list[re.Match[str]]:
    """The numerals in a range, except those that are part of a name or unit, such as CO2 or cm^2."""
    return [
        numeral
        for numeral in _NUMERAL.finditer(text, start, end)
        if not _before(_INDEX_BEFORE, numeral) or _before(_FORMULA_BEFORE, numeral)
    ]


def start_of(numeral: re.Match[str]) -> int:
    """The start of a numeral, including its minus sign."""
    return (_before(_MINUS_BEFORE, numeral) or numeral).start()


def value_of(numeral: re.Match[str], decimal_sign: Sign = ".") -> Number | None:
    """None for what only looks like a number: a time, a date, a piece of a formula."""
    if len(numeral[0]) > MAX_NUMERAL_LENGTH or _before(_FORMULA_BEFORE, numeral):
        return None
    if _FORMULA_AFTER.match(numeral.string, numeral.end()):
        return None
    try:
        value = _magnitude(numeral, partial(decimal, sign=decimal_sign))
    except (ValueError, ZeroDivisionError):
        return None
    return Number(-value if _before(_MINUS_BEFORE, numeral) else value, bool(numeral["percent"]))


def decimal(text: str, sign: Sign) -> Fraction:
    """Raises ValueError. Even if the decimal sign is a comma, an unambiguous 2.5 is accepted."""
    if text.isdecimal():
        return Fraction(int(text))
    swapped = text.translate(_SWAPPED)
    if sign == "either" and _THOUSANDS.fullmatch(text):
        return Fraction(re.sub("[.,]", "", text))
    for spelled in {".": [text], ",": [swapped, text], "either": [text, swapped]}[sign]:
        if _DECIMAL.fullmatch(spelled):
            return Fraction(re.sub("[, ']", "", spelled))
    raise ValueError(text)


def _before(pattern: re.Pattern[str], numeral: re.Match[str]) -> re.Match[str] | None:
    return pattern.search(numeral.string, max(numeral.start() - 12, 0), numeral.start())


def _magnitude(numeral: re.Match[str], read: Callable[[str], Fraction]) -> Fraction:
    if numeral["run"]:
        value = read(numeral["run"])
        if numeral["divisors"]:
            return value / read(numeral["divisors"].lstrip(" /"))
        exponent = numeral["exponent"] or numeral["power"] or numeral["raised"] or "0"
        power = int(exponent.translate(_SUPERSCRIPTS))
        if abs(power) + len(numeral["run"]) > MAX_NUMERAL_LENGTH - 10:
            raise ValueError(numeral[0])
        return value * Fraction(10) ** power if power else value
    if numeral["top"]:
        top, bottom = numeral["top"], numeral["bottom"]
    elif numeral["digits"]:
        top, bottom = numeral["digits"][0], numeral["digits"][1]
    else:
        top, bottom = re.split("[/⁄]", unicodedata.normalize("NFKC", numeral["glyph"] or numeral["proper"]))
    return int(numeral["whole"] or 0) + read(top) / read(bottom)
