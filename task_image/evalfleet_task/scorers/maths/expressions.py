"""Finds mathematical expressions in a sentence. math-verify would take any number from the working."""

import re
from contextlib import suppress
from itertools import accumulate

from evalfleet_task.extraction import Kind, Reply, Span, Value, read
from evalfleet_task.extraction.normalising import Normalised
from evalfleet_task.scorers import numerals
from evalfleet_task.scorers.maths import notation
from evalfleet_task.scorers.maths.notation import ARITHMETIC, FUNCTIONS, SCALES, UNIT_NAMES
from evalfleet_task.scorers.numerals import Sign
from evalfleet_task.scorers.reading import sign_in

# The most characters that are passed to math-verify.
MAX_ANSWER = 1000

_SHORT_WORDS = "a[mnst]|b[ey]|do|go|he|i[fnst]|m[ey]|no|o[fhknr]|so|to|u[ps]|we|e[lns]|l[ae]|de|da|di|ni"
_SIGN = r"[^\w\s.?!\\,;:\"'✓✗→—。、।|]|[\dπ²³¹⁰⁴-⁹ⁿⁱˣ₀-₉¼-¾⅐-⅞_α-ωΔℝ]|\|(?! )"
_PIECE = (
    r"\\[A-Za-z]++|\\[^A-Za-z\n]"
    rf"|(?<![^\W\d])(?:{FUNCTIONS}|infinity)(?![A-Za-z])"
    rf"|(?<![A-Za-zÀ-ɏ'])(?!(?i:{_SHORT_WORDS})\b|[aAI] [a-z]{{2}}|[aAI] \Z)"
    rf"[A-Za-z]{{1,2}}+(?![A-Za-zÀ-ɏ]|'[a-z])"
    rf"|(?<=[\d{{+*/^=-])[A-Za-z]{{1,3}}(?![A-Za-z])|\.(?=\d)|{_SIGN}"
)
_JOINT = r" *+(?:,? ?(?:and|or) |[,;:、或和] ?| )*+"
# Mathematics, up to the first word of prose or the end of the sentence.
_EXPRESSION = re.compile(
    rf"(?:{_PIECE})(?:(?<=[\d)a-z])!(?!\Z)|{_JOINT}(?:{_PIECE})"
    rf"| ?(?:{'|'.join(SCALES)}|percent|{UNIT_NAMES})(?![A-Za-z]))*+"
)
_WORDS = re.compile(r"[^\W\d_]++(?:[ '-](?!(?:because|since|as|so|which|or|is)\b)[^\W\d_]++){0,3}+")
# If one of these follows, the expression is only the start of the answer.
_GOES_ON = re.compile(rf" ?(?:to \S*\d|or\b|squared|cubed|(?:{ARITHMETIC})\b)")
_DANGLING = re.compile(r"[-+*/^=<>]\Z")
_ASSIGNMENT = re.compile(r"(?:\\text\{[^{}]*\}|\\?[A-Za-z]++)(?:_\w|_\{[^{}]*\}|\([^()]*\))? ?=.+")
_NOT_PROSE = re.compile(rf"\\[A-Za-z]++(?: ?\{{[^{{}}]*+\}})?|\b(?:{FUNCTIONS}|and)\b")
# Words that change the value after them.
_QUALIFIES = (
    r"(?i:\b(?:not?|than|least|most|if|when|all|except|negative|twice|thrice|half|double|triple"
    rf"|under|above|below|{ARITHMETIC}|{FUNCTIONS})\b|\b(?:of|by|to|from) ?\}}|[不非负])"
)
# What a box may hold before its answer: other words, or a choice's letter.
_LABEL = re.compile(
    r"\A(?:\\displaystyle ?)?"
    rf"(?:\\text(?:bf|rm)?\{{ ?(?:\([A-E]\)|(?![^{{}}]*{_QUALIFIES})[^{{}}\d]{{3,}}+) ?\}}"
    r"|\([A-E]\)(?=\\[ ,;:]|[ ~]))"
    r"(?:\\[ ,;:]|\\q?quad|[ ~:=])*+(?=\\(?!text)|[^\\_(\[^]|(?<=[ }])[(\[])"
)
# What a box may hold after its answer: the same value again, or a remark, in brackets.
_AGAIN = re.compile(
    r"(?<=[^\s=(,A-Za-z\\])(?:(?:\\[ ,;:]|\\q?quad|~)[ \\,;]*+(?:\\left)?\([^()]*\)"
    r"| ?\((?=[^()]*(?:%|≈|approx|[a-z]{3} ))[^()]*\)|(?:\\[ ,;:]|\\q?quad| )*+\\text\{ ?\(.*\) ?\})\Z"
)
_OTHER_GUESS = re.compile(r"\b(?:maybe|possibly|perhaps)\b|\?")
_PADDING = re.compile(r"\A(?:\\[ ,;:!]|\s)++|(?<!\\)(?:\\[ ,;:!]|\s){0,9}+\.?\s*\Z")
_ROUNDED = re.compile(r" ?(?:≈|\\approx) ?")
_ONE_NUMBER = re.compile(
    r"(?P<before>(?:[a-z] ?= ?)?-?)(?P<digits>\d(?:[\d.,]|\{,\})*(?<=\d))(?P<after>[^\d,]*)"
)
_NAME = re.compile(r"\A\\?[A-Za-z]++(?:_\w)? ?= ?")


class Expressions(Kind[str]):
    def __init__(self, decimal_sign: Sign | None, *, may_be_words: bool, may_be_equation: bool) -> None:
        self._sign = decimal_sign
        self._may_be_words = may_be_words
        self._may_be_equation = may_be_equation

    def find(self, reply: Reply, span: Span) -> list[Value[str]]:
        masked = _masked(reply, span)
        words = _words(reply, span, masked) if self._may_be_words else None
        values = []
        for match in [words] if words else _EXPRESSION.finditer(masked):
            written = _without_open_bracket(match[0])
            at = Span(span.start + match.start(), span.start + match.start() + len(written))
            if not re.search(r"[\w∞∅]", written) or reply.starts(" (?:more|less|greater) than", at.end):
                continue
            is_partial = _GOES_ON.match(reply.text, at.end) or _DANGLING.search(reply.text, *at)
            answer = None if is_partial else _answer(reply, at, self._sign)
            # A reply that is nothing but 2x + 3 = 7 has only begun its working.
            is_equation = answer and "=" in answer and not _ASSIGNMENT.fullmatch(answer)
            if not is_equation or self._may_be_equation or reply.text[: at.start].strip():
                values.append(Value(at, answer, is_plain=bool(re.search(r"\d", written))))
        return values

    def enclosed(self, reply: Reply, span: Span) -> list[Value[str]]:
        is_prose = len(re.findall(r"[A-Za-z]{2,} ", _NOT_PROSE.sub("", reply.normalised.typeset(span)))) > 1
        if is_prose and (values := self.find(reply, span)):
            return values
        # The span may cover several boxes, with "and" or "or" between them.
        boxes = [
            reply.trimmed(*box)
            for box in reply.marked("box")
            if span.start <= box.end and box.start < span.end
        ]
        parts = boxes if len(boxes) > 1 and boxes[0].end <= boxes[1].start else [span]
        answers = dict.fromkeys(_answer(reply, part, self._sign) for part in parts)
        return [Value(span, None if None in answers else ", ".join(map(str, answers)))]

    def same(self, one: str, other: str) -> bool:
        return bool(notation.settles(*(notation.read(_NAME.sub("", side)) for side in (one, other))))


def in_gold(gold: str, decimal_sign: Sign) -> str | None:
    """Extracts the expression from a right answer. Anything that is not prose counts as an expression."""
    reading = read(gold, Expressions(decimal_sign, may_be_words=True, may_be_equation=True), cut_off=True)
    if reading and reading.is_marked:
        return reading.value
    prose = _NOT_PROSE.sub(" ", re.sub(r"\$[^$]*\$|\\\(.*?\\\)|\\\[.*?\\\]", " ", gold))
    words = re.findall(r"[A-Za-z]{3,}+|[\u4e00-\u9fff]{2}", prose)
    is_prose = len(words) > 3 or (len(words) > 1 and re.search(r"[A-Za-z]{3} .*[\d$]|[.。]\s", gold))
    whole = Reply(Normalised(gold), None)
    return None if is_prose else _answer(whole, Span(0, len(whole.text)), decimal_sign)


def _masked(reply: Reply, span: Span) -> str:
    """The span with typeset mathematics replaced by digits, so that it matches as one piece."""
    text = list(reply.text[slice(*span)])
    for mark in reply.marked("maths") + reply.marked("box"):
        if mark.start < span.end and span.start < mark.end:
            start, end = reply.trimmed(max(mark.start, span.start), min(mark.end, span.end))
            end -= reply.text.endswith((".", ","), start, end)
            text[start - span.start : end - span.start] = "0" * (end - start)
    return "".join(text)


def _words(reply: Reply, span: Span, masked: str) -> re.Match[str] | None:
    link = reply.has("<is> ", *span)
    words = _WORDS.match(masked, link.end() - span.start if link else 0)
    return words if words and not _EXPRESSION.match(masked, words.end() + 1) else None


def _answer(reply: Reply, span: Span, declared: Sign | None) -> str | None:
    if span.end - span.start > MAX_ANSWER:
        return None
    answer = _PADDING.sub("", reply.normalised.typeset(span))
    if answer.startswith("{") and not answer.startswith("{{") and _is_one_group(answer):
        answer = answer[1:-1]
    if _OTHER_GUESS.search(answer):
        return None
    answer = _AGAIN.sub("", _LABEL.sub("", answer)) or answer
    exact, *rounded = _ROUNDED.split(answer)
    answer = rounded[0] if rounded and re.fullmatch(r"\\?[A-Za-z]*(?<!pi)", exact) else exact
    sign = sign_in(reply, declared)
    if sign != "." and (number := _ONE_NUMBER.fullmatch(answer)):
        with suppress(ValueError):
            value = numerals.Number(numerals.decimal(number["digits"].replace("{,}", ","), sign))
            return f"{number['before']}{value}{number['after']}"
    return answer or None


def _without_open_bracket(text: str) -> str:
    """Cuts the text at an unclosed bracket, which starts a remark, as in "12 (three rows of four)"."""
    depth, last = 0, len(text)
    for at, character in enumerate(text):
        last = at if character in "([" and depth == 0 else last
        depth += (character in "([") - (character in ")]")
        if depth < 0:
            return text[:at].rstrip()
    return text[:last].rstrip(" ,") if depth else text


def _is_one_group(text: str) -> bool:
    depths = accumulate((character == "{") - (character == "}") for character in text[:-1])
    return 0 not in depths
