"""Separates an answer's value from its notation.

math-verify gets notation wrong: it drops bases, takes the m of 2m for a unit, multiplies the letters of a
word, and does not tell (1, 2) from {1, 2}.
"""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

FUNCTIONS = "sqrt|pi|(?:arc)?(?:sin|cos|tan)|cot|sec|csc|log|ln|exp"
# Words that change the number before them.
ARITHMETIC = (
    "times|plus|minus|over|less|more|greater|divided|multiplied|factorial|root|out of|dozen|hundred"
    "|halves|thirds?|(?:four|fif|six|seven|eigh|nin|ten|hundred)ths"
)
SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}

# Answers with two different units of this table are never equal. Any other unit is ignored.
_UNITS = {
    "mm": "mm|millimet(?:er|re)s?",
    "cm": "cm|centimet(?:er|re)s?",
    "m": "met(?:er|re)s?",
    "km": "km|kilomet(?:er|re)s?",
    "in": "inch(?:es)?",
    "ft": "ft|foot|feet",
    "yd": "yards?",
    "mi": "miles?",
    "g": "grams?",
    "kg": "kg|kilograms?",
    "s": "seconds?",
    "min": "minutes?",
    "h": "hours?",
    "day": "days?",
    "cent": "cents?",
    "dollar": "dollars?",
    "deg": "degrees?",
    "rad": "radians?",
    "am": r"a\.m\.?",
    "pm": r"p\.m\.?",
}
UNIT_NAMES = "|".join(_UNITS.values())

_SIGNS = {
    **dict.fromkeys("×·⋅∗", r"\cdot"),
    **dict.fromkeys("≤⩽≦", r"\le"),
    **dict.fromkeys("≥⩾≧", r"\ge"),
    "÷": "/",
    "∕": "/",
    "±": r"\pm",
    "∓": r"\mp",
    "≠": r"\ne",
    "∪": r"\cup",
    "∩": r"\cap",
    "∈": r"\in",
    "∅": r"\emptyset",
    "ℝ": r"\mathbb{R}",
    "⟨": r"\langle",
    "⟩": r"\rangle",
    "⌊": r"\lfloor",
    "⌋": r"\rfloor",
    "⌈": r"\lceil",
    "⌉": r"\rceil",
}
_Rewrite = tuple[str, str | Callable[[re.Match[str]], str]]
_RULES: list[_Rewrite] = [
    (r"(?<=\d)(?:,\\! ?|\{,\}|\\,)(?=\d{3}(?!\d))", ""),
    (r"(\\\\)|\\(?:left|right|[bB]igg?[lr]?|displaystyle)(?![A-Za-z])\.?|\\!|\\\$|[€£¥]", r"\1"),
    (r"(\\\\)|\\[ ,;:]|\\q?quad|~", r"\1 "),
    (r"\\[dtc]frac", r"\\frac"),
    (r"\\(?:text(?:bf|it|rm|normal|sf)?|mbox|mathrm) ?\{", r"\\text{"),
    (r"\\(?:mathbf|boldsymbol|mathit) ?\{([^{}]*+)\}", r"\1"),
    (r"\\text\{([^A-Za-z{}\u4e00-\u9fff]*+|[ie])\}", r"\1"),
    (r"\\text\{ ?(-?[\d.,/]++) ", r"\1\\text{"),
    (r",? ?(?:\\text\{ ?(?:and|or) ?\}|\b(?:and|or)\b)|[，、或和]", ", "),
    (r"(?:\\text\{ ?percent\}|\bpercent\b|\\?%)", r"\\%"),
    *(
        (rf"(?<=\d) ?(?:\\text\{{ ?{name}\}}|{name}\b)", rf"\\cdot 10^{{{power}}}")
        for name, power in SCALES.items()
    ),
    (r"(?<=\d)(?:(?:st|nd|rd|th)|\^\{(?:\\text\{)?(?:st|nd|rd|th)\}\}?)\Z", ""),
    (r"(\\text\{[^{}]*+)\} ?\\text\{", r"\1 "),
    (r"[−–]", "-"),
    (r"[⁻⁺]?[⁰¹²³⁴-⁹ⁿⁱˣ][⁰¹²³⁴-⁹ⁿⁱˣ⁺⁻]*+", lambda raised: f"^{{{_level(raised[0])}}}"),
    (r"[₀-₉ₙ]++", lambda lowered: f"_{{{_level(lowered[0])}}}"),
    (r"[¼-¾⅐-⅞]", lambda glyph: r"\frac{{{}}}{{{}}}".format(*_level(glyph[0]).split("⁄"))),
    (r"[α-ορ-ωΓΔΘΛΞΠΣΦΨΩ]", lambda letter: _greek(letter[0])),
    (f"[{''.join(_SIGNS)}]", lambda sign: f"{_SIGNS[sign[0]]} "),
    (r"\*\*", "^"),
    (r"π|(?<![\\A-Za-z])pi\b", r"\\pi "),
    (r"∞|\\text\{ ?infinity\}|\binfinity\b", r"\\infty "),
    (r"<=", r"\\le "),
    (r">=", r"\\ge "),
    *(
        (
            rf"(?:{sign}) ?(?:\(([^()]*+)\)|\{{([^{{}}]*+)\}}|(\d++(?:\.\d++)?|[a-z]|\\pi ))",
            rf"\\sqrt{root}{{\1\2\3}}",
        )
        for sign, root in (("∛", "[3]"), ("∜", "[4]"), (r"√|(?<![\\A-Za-z])sqrt", ""))
    ),
    (rf"(?<![\\A-Za-z{{])({FUNCTIONS})(?![A-Za-z])", r"\\\1"),
    (r"\s++", " "),
    (r"^ ?(-?\d++) (\d++)/(\d++)", r"\1\\frac{\2}{\3}"),
]
_REWRITES = [(re.compile(pattern), replacement) for pattern, replacement in _RULES]
_DEGREES = re.compile(r"(?:\^ ?\\circ|\^ ?\{ ?\\circ ?\}|°|\\degree)\Z")
_UNIT = re.compile(
    r"(?<=[\w})!])(?: ?\\text\{(?P<typeset>[^{}\d]++)\}"
    rf"| (?P<plain>(?:square |cubic )?(?:{UNIT_NAMES}|[a-z]{{4,}}+))"
    r"|(?<=\d)(?P<joined>[ckm]m|kg|[\u4e00-\u9fff]++))"
    r"(?:\^\{?\d\}?)?\Z"
)
# These words are typeset like a unit, but are part of the answer.
_QUALIFIES = re.compile(rf"\b(?:not|least|most|{ARITHMETIC})\b|,|\A ?(?:squared|cubed|[xyz])\Z")
_NEGATED = re.compile(r"\\text\{[^{}]*\b(?:not?|never|except)\b", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"[0-2]?\d:[0-5]\d")
_BASE = re.compile(r"\(?(?P<digits>-?[\dA-F.]*\d[\dA-F.]*+)\)?_(?:\{ ?(?P<braced>\d++) ?\}|(?P<bare>\d++))")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}+(?:,\d{3}|(?: \d{3}))++(?:\.\d++)?")
_RATIONAL = re.compile(r"([-+]?)(?:(\d*\.?\d++)|(\d++)/(\d++)|\\frac\{(\d++)\}\{(\d++)\})", re.ASCII)
_WORDS = re.compile(r"\(?(?i:(?:an?|the) )?([^\W\d_]++(?:[ '-][^\W\d_]++)*+)\)?\.?")
_LETTER_AND_ITS_TEXT = re.compile(r"\(?([A-Z])[).:] (?!.*(?:,|\([A-Z]\))).++")
_SPACE = re.compile(r"(?<!\d) | (?!\d)")


@dataclass(frozen=True, slots=True)
class Written:
    value: str
    # The answer in lower case, if it is text and not a formula.
    words: str | None = None
    unit: str | None = None
    base: int | None = None
    is_percent: bool = False

    @property
    def as_share(self) -> str:
        return rf"\frac{{{self.value}}}{{100}}" if self.is_percent else self.value


def read(answer: str) -> Written:
    text = answer
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = text.strip()
    words = _WORDS.fullmatch(_as_plain_text(text))
    # Three letters may be a product.
    if words and (r"\text" in text or re.search(r"[^\W\d_]{4}|[\u4e00-\u9fff]|^(?i:yes|no|odd)\Z", text)):
        return Written(text, words=words[1].casefold())
    text, unit = _without_unit(text)
    if in_base := _BASE.fullmatch(text):
        return Written(in_base["digits"], unit=unit, base=int(in_base["braced"] or in_base["bare"]))
    is_percent = text.endswith(r"\%") and text.count("%") == 1
    text = text.removesuffix(r"\%").strip() if is_percent else text
    value = re.sub("[, ]", "", text) if _GROUPED.fullmatch(text) else text
    return Written(value, unit=unit, is_percent=is_percent)


def settles(gold: Written, answer: Written) -> bool | None:
    """Whether the two are equal, or None if deciding needs algebra."""
    if gold.words or answer.words:
        return _words_of(gold) == _words_of(answer)
    # math-verify would skip the negation, and take the number.
    if _NEGATED.search(answer.value) and not _NEGATED.search(gold.value):
        return False
    if _differ(gold.unit, answer.unit) or _differ(gold.base, answer.base) or _brackets_differ(gold, answer):
        return False
    if _SPACE.sub("", gold.value) == _SPACE.sub("", answer.value):
        return True
    if _TIME_OF_DAY.fullmatch(gold.value) and _TIME_OF_DAY.fullmatch(answer.value):
        return gold.value.lstrip("0") == answer.value.lstrip("0")  # Times of day are not ratios.
    right, given = rational(gold.value), rational(answer.value)
    if right is None or given is None:
        return False if gold.base or answer.base else None
    scale = Fraction(100) ** (answer.is_percent - gold.is_percent)
    return given in (right, right * scale)


def _level(raised_or_lowered: str) -> str:
    return unicodedata.normalize("NFKC", raised_or_lowered).replace("−", "-")


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"\\{name.title() if letter.isupper() else name} "


def _as_plain_text(text: str) -> str:
    return " ".join(re.sub(r"\\text\{([^{}]*+)\}", r" \1 ", text).split())


def _words_of(written: Written) -> str:
    plain = _as_plain_text(written.value)
    option = _LETTER_AND_ITS_TEXT.fullmatch(plain) or _WORDS.fullmatch(plain)
    return (option[1] if option else plain).casefold()


def _without_unit(text: str) -> tuple[str, str | None]:
    if degrees := _DEGREES.search(text):
        return text[: degrees.start()].strip(), "deg"
    found = _UNIT.search(text)
    if found is None or _QUALIFIES.search(name := (found["typeset"] or found["plain"] or found["joined"])):
        return text, None
    name = re.sub(r"^(?:square|cubic) ", "", name.strip().lower())
    known = next((unit for unit, names in _UNITS.items() if re.fullmatch(f"{unit}|{names}", name)), None)
    return text[: found.start()].strip(), known


def _differ(one: object, other: object) -> bool:
    return one is not None and other is not None and one != other


def _brackets_differ(gold: Written, answer: Written) -> bool:
    """A pair may be given without its brackets, but a list of solutions is no pair or interval."""
    right, given = _brackets(gold.value), _brackets(answer.value)
    if right is None or not given:
        return False
    is_a_vector = gold.value.count(",") > 1 and {right, given} == {"()", "[]"}
    return given != (right or "{}") and not is_a_vector


def _brackets(text: str) -> str | None:
    """The brackets around a list: empty if it has none, and None if the text is not one list."""
    text = text.replace(r"\{", "{").replace(r"\}", "}")
    depth, closings, comma_depths = 0, 0, set()
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        closings += depth == 0 and character in ")]}"
        if character == ",":
            comma_depths.add(depth)
    if 0 in comma_depths:
        return ""
    is_enclosed = 1 in comma_depths and closings == 1 and text[0] in "([{" and text[-1] in ")]}"
    return text[0] + text[-1] if is_enclosed else None


def rational(text: str) -> Fraction | None:
    found = _RATIONAL.fullmatch(text)
    if found is None:
        return None
    sign, numerator, denominator, *_ = found[1], *filter(None, found.groups()[1:]), "1"
    return Fraction(sign + numerator) / int(denominator) if int(denominator) else None
