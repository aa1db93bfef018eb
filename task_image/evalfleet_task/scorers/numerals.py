"""Finding the numbers in a text, however they are written.

Every repetition in these patterns is bounded or possessive, so a scan is linear in the text.
"""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

# Longer than this is a model stuck in a loop, and converting digits takes quadratic time.
MAX_NUMERAL_LENGTH = 400
CURRENCIES = "$€£¥₹￥"

_PLAIN_FORMS = str.maketrans("０１２３４５６７８９．％－﹣／＝⁄\u00a0\u2009\u202f", "0123456789.%--/=/   ")
_LATEX_FORMS = (
    ("{,}", ","),
    (",\\!", ","),
    ("\\!", ""),
    ("\\,", " "),
    ("\\ ", " "),
    ("\\$", "$"),
    ("\\%", "%"),
    ("\\dfrac", "\\frac"),
    ("\\tfrac", "\\frac"),
    ("\\times", "×"),
    ("\\cdot", "×"),
    ("\\approx", "≈"),
    ("^\\circ", "°"),
    ("^{\\circ}", "°"),
)
_LATEX_STYLE = re.compile(r"\\(?:text(?:bf|rm|it)?|math(?:bf|rm)|mbox)\{([^{}]{0,200}+)\}")
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12, "万": 4, "亿": 8, "万亿": 12}
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹−", "-0123456789-")

# Digits with whatever joins them, so that "1,5" or "3:30" is seen whole and refused, not read as its tail.
_RUN = r"(?:\d{1,3}+(?:[ ]\d{3}(?![\d/]))++|\d++|(?<![\w.])\.\d++)(?:[.,:'’]\d++)*+"
_NUMERAL = re.compile(
    rf"""
    (?: (?:(?P<whole>\d{{1,9}}+)(?:[ ]|[ ]and[ ])?)?
        (?: \\frac[ ]?\{{(?P<top>-?[\d.,]{{1,40}}+)\}}[ ]?\{{(?P<bottom>-?[\d.,]{{1,40}}+)\}}
          | \\frac[ ]?(?P<digits>\d\d)
          | (?P<glyph>[¼-¾⅐-⅞])
          | (?<=\ )(?P<proper>\d{{1,2}}+/\d{{1,3}}+)(?![.,/]\d) )
      | (?P<run>{_RUN})
        (?: [eE](?P<exponent>[-+−]?\d++)
          | [ ]?[×x*][ ]?10(?:\^[{{(]?(?P<power>[-+−]?\d++)[}})]?|(?P<raised>⁻?[⁰¹²³⁴-⁹]++))
          | (?P<divisors>(?:[ ]?/[ ]?{_RUN})++) )?
    )
    (?: [ ]{{0,2}}+(?P<percent>%|per[ ]?cent\b)
      | [ ]{{0,2}}+(?P<scale>(?:thousand|[mb]illion|trillion)\b|万亿|万|亿) )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DECIMAL = re.compile(
    r"-?(?:\d*+|[1-9]\d{0,2}+(?:(?:,\d{3})++|(?:[ '’]\d{3})++|(?:,\d\d(?=,))++,\d{3}))(?:\.\d++)?"
)
_MONEY = rf"(?:[{CURRENCIES}] ?)?"
_MINUS_BEFORE = re.compile(
    # A dash that follows a word or a number is a hyphen, a range or a subtraction.
    rf"(?:(?<![A-Za-z\d)%°\-–])(?<![\d%)] )(?:[-–]|− ?)|[={{] ?- "
    rf"|\b(?i:negative) |(?<![\d)] )\bminus |负){_MONEY}\Z"
)
_INDEX_BEFORE = re.compile(r"(?:(?:\^|[A-Za-z]_)[{(]?[-−]?|[A-Za-z](?<![\d ]x)(?<!Rs)(?<!USD)(?<!EUR))\Z")
_FORMULA_BEFORE = re.compile(
    r"(?:\\sqrt ?[{\[]?|√\(?|sqrt\(|\\frac\{|\}\{|[\d)] ?\^[{(]?-?|\d[万亿千百]|[A-Za-zπ]/)\Z"
)
_FORMULA_AFTER = re.compile(r" ?(?:\^|[²³√π]|\\sqrt|\\pi\b|pi\b)")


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


def simplify(text: str) -> str:
    """Turn full-width signs and LaTeX's spacing and styles into the forms that `find` knows."""
    text = text.translate(_PLAIN_FORMS)
    for latex, plain in _LATEX_FORMS:
        text = text.replace(latex, plain)
    return _LATEX_STYLE.sub(r" \1", text)


def find(text: str) -> list[re.Match[str]]:
    """The numerals of a simplified text, without those that are part of a name or unit: CO2, cm^2."""
    return [
        numeral
        for numeral in _NUMERAL.finditer(text)
        if not _follows(_INDEX_BEFORE, numeral) or _follows(_FORMULA_BEFORE, numeral)
    ]


def value_of(numeral: re.Match[str]) -> Number | None:
    """None for what only looks like a number: a time, a date, a decimal comma, a piece of a formula."""
    if len(numeral[0]) > MAX_NUMERAL_LENGTH or _follows(_FORMULA_BEFORE, numeral):
        return None
    if _FORMULA_AFTER.match(numeral.string, numeral.end()):
        return None
    try:
        value = _magnitude(numeral) * 10 ** _SCALES.get((numeral["scale"] or "").casefold(), 0)
    except (ValueError, ZeroDivisionError):
        return None
    return Number(-value if _follows(_MINUS_BEFORE, numeral) else value, bool(numeral["percent"]))


def _follows(pattern: re.Pattern[str], numeral: re.Match[str]) -> bool:
    return pattern.search(numeral.string, max(numeral.start() - 12, 0), numeral.start()) is not None


def _magnitude(numeral: re.Match[str]) -> Fraction:
    if numeral["run"]:
        value = _decimal(numeral["run"])
        if numeral["divisors"]:
            return value / _decimal(numeral["divisors"].lstrip(" /"))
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
    return int(numeral["whole"] or 0) + _decimal(top) / _decimal(bottom)


def _decimal(text: str) -> Fraction:
    if not _DECIMAL.fullmatch(text):
        raise ValueError(text)
    return Fraction(re.sub("[, '’]", "", text))
