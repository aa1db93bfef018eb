"""A short answer, stated after any reasoning. The right answer's kind says how strictly it is read."""

import re
import unicodedata
from collections.abc import Callable

from evalfleet_task.scorers import numbers, replies
from evalfleet_task.scorers.base import Grade, Reference, TextScorer

_MAX_ANSWER = 2000
# An unmarked reply with this many words more than the right answer is a sentence, not an answer.
_SPARE_WORDS = 2

_MARKER = re.compile(
    r"\b(?:the|final|correct|my) answer is\b"
    r"|(?:^[*# ]{0,9}+|\bfinal )answer\*{0,2}+:|答案[是为為:]|(?=\\boxed\{)",
    re.IGNORECASE | re.MULTILINE,
)
_LEAD = re.compile(r"[\s:*]{0,40}+")
_BOX = re.compile(r"\\boxed\{(.*)\}")
_STYLE = re.compile(r"\\(?:text(?:bf|it|rm|tt)?|math(?:bf|rm))\{([^{}]*+)\}")
_MATH_MODE = re.compile(r"\\\((.*?)\\\)|\\\[(.*?)\\\]")
_EMPHASIS = re.compile(r"\*\*|`")
_WRAPPING = " \t\r*_$\"'“”‘’。"
_FULL_STOPS = re.compile(r"[.!]+\Z")

_BRACKETED = re.compile(r"\(([A-Z])\)")
_OPENING_LETTER = re.compile(
    r"(?:[Oo]ption )?([A-Z])(?=[.:)]|,? \(|,? (?:as|because|since|which)\b| [-–—] |\Z)"
)
_HEDGE = re.compile(r"\b(?:or|not|and) \(?[A-Z]\b")
_OPPOSITES = ({"yes", "no"}, {"true", "false"}, {"valid", "invalid"})
_OPENING_WORD = re.compile(r"([a-z]+)(?:[\"']?[.,;:!]| [-–—(]| (?:because|since|as)\b|\Z)")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_BRACKETS = re.compile(r"[][(){}<> ]+")

# From a statement to what it says, in a form that equal answers share. None if it says no one thing.
_Reader = Callable[[str], str | None]


class ShortAnswerScorer(TextScorer):
    takes_several_answers = True

    def grade(self, output: str, reference: Reference) -> Grade:
        text = replies.own_part(output, lambda before: _stated(before) is not None, reference.question)
        statement, longest = _stated(text), max(len(gold.split()) for gold in reference.answers)
        is_marked = statement is not None
        if statement is None and "\n" not in text.strip():
            statement = _plain(text)
        readings = []
        for gold in map(_plain, reference.answers):
            read = _reader_for(gold)
            said = read(statement) if statement else None
            is_prose = read is not _letter and len((statement or "").split()) > longest + _SPARE_WORDS
            if said is not None and (is_marked or not is_prose or read is _verdict):
                readings.append((said == read(gold), said))
        if not readings:
            # What is stated as the answer, and is not of the right kind, is a wrong one.
            return Grade(statement, {"accuracy": 0}) if statement and is_marked else self.unparsed()
        is_right, said = max(readings)
        return Grade(said, {"accuracy": int(is_right)})


def _stated(reply: str) -> str | None:
    """The line that follows the last marker."""
    text = unicodedata.normalize("NFKC", reply)
    markers = list(_MARKER.finditer(text))
    if not markers:
        return None
    lead = _LEAD.match(text, markers[-1].end())
    start = lead.end() if lead else markers[-1].end()
    return _plain(text[start : start + _MAX_ANSWER].partition("\n")[0])


def _plain(text: str) -> str:
    """Without Markdown, LaTeX's wrapping, quotes and a closing full stop."""
    text = _STYLE.sub(r"\1", unicodedata.normalize("NFKC", text[:_MAX_ANSWER]).replace("−", "-"))
    if box := _BOX.search(text):
        text = box[1]
    text = _EMPHASIS.sub("", _MATH_MODE.sub(lambda found: found[1] or found[2] or "", text))
    text = text.replace("\\{", "{").replace("\\}", "}").strip()
    return _FULL_STOPS.sub("", text.strip(_WRAPPING)).strip(_WRAPPING) or text


def _reader_for(gold: str) -> _Reader:
    if _BRACKETED.fullmatch(gold):
        return _letter
    if any(gold.lower() in words for words in _OPPOSITES):
        return _verdict
    if _NUMBER.fullmatch(gold):
        return _number
    return _brackets if _BRACKETS.fullmatch(gold) else _words


def _letter(statement: str) -> str | None:
    opening = _OPENING_LETTER.match(statement)
    letters = {*_BRACKETED.findall(statement), *(opening.groups() if opening else ())}
    return f"({letters.pop()})" if len(letters) == 1 and not _HEDGE.search(statement) else None


def _verdict(statement: str) -> str | None:
    opening = _OPENING_WORD.match(statement.lower())
    return opening[1] if opening and any(opening[1] in words for words in _OPPOSITES) else None


def _number(statement: str) -> str | None:
    number = numbers.read_number(f"The answer is {statement}.", only_marked=True)
    return None if number is None else str(number)


def _brackets(statement: str) -> str | None:
    return " ".join("".join(statement.split())) if _BRACKETS.fullmatch(statement) else None


def _words(statement: str) -> str:
    return " ".join(re.split(r",? +", statement.casefold()))
