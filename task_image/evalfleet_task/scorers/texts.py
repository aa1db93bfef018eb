"""Scorers that compare a reply's text with the right answer."""

import unicodedata
from collections import Counter

import regex

from evalfleet_api.scorers import Scorer
from evalfleet_api.text import count
from evalfleet_task.extraction import extra_questions
from evalfleet_task.extraction.words import places_of
from evalfleet_task.scorers.base import Grade, Reference, TextScorer

_DOUBTFUL_SHARE = 0.1

_SPACE = regex.compile(r"\p{Zs}")
# A soft hyphen, a space of no width, a word joiner and a byte-order mark.
_UNSEEN = regex.compile("[\u00ad\u200b\u2060\ufeff]")

# Scripts that put no space between words, or in Korean none before a particle.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_IN_A_WORD = rf"[^\W_{_UNSPACED}]"
_SIGN = rf"(?<!{_IN_A_WORD}|-)-"
# A match may neither begin nor end here: inside a word, "can't", -7, 3.7, 7,000 or 1/7.
_INSIDE = regex.compile(
    rf"(?<={_IN_A_WORD})(?:{_IN_A_WORD}|['’][tT]\b)"
    rf"|(?<={_SIGN}\p{{Sc}}?|(?<![\w.])\.|\d[./])\d|(?<={_SIGN})\p{{Sc}}\d|(?<=\d)[./]\d"
    r"|(?<=\d),\d{3}(?!\d)|(?<=\d,)\d{3}(?!\d)"
)
# "3-7" contains 3 and 7, but not -7.
_DASH = regex.compile(rf"(?<={_IN_A_WORD})-\d")
_ANSWER_LABEL = regex.compile(r"(?:\banswer|答案)\**+ ?[:：]", regex.IGNORECASE)

# SQuAD's punctuation, except that a number keeps its sign and its decimal point.
_PUNCTUATION = regex.compile(rf"(?:{_SIGN}|(?<=\d)\.)(?=\d)(*SKIP)(*FAIL)|[\p{{P}}$+<=>^`|~]")
_ARTICLE = regex.compile(r"\b(?:an?|the)\b")
_BY_CHARACTER = r"\p{Han}\p{Hiragana}\p{Katakana}"
_TOKEN = regex.compile(rf"[{_BY_CHARACTER}]|[^\s{_BY_CHARACTER}]++")


class ExactScorer(TextScorer):
    takes_several_answers = True

    def __init__(self, settings: Scorer) -> None:
        super().__init__(settings)
        self._graded = self._near_misses = 0

    def grade(self, output: str, reference: Reference) -> Grade:
        text = output.strip()
        if not text:
            return self.unparsed()
        seen, golds = _as_seen(text), [_as_seen(gold) for gold in reference.answers]
        is_right = _caseless(seen) in map(_caseless, golds) if self.settings.ignore_case else seen in golds
        self._graded += 1
        self._near_misses += not is_right and any(
            gold and _stands_in(_caseless(gold), _caseless(seen)) for gold in golds
        )
        return Grade(text, {"accuracy": int(is_right)})

    def warnings(self) -> list[str]:
        if self._near_misses <= _DOUBTFUL_SHARE * self._graded:
            return []
        return [
            f"{self._near_misses:,} of {count(self._graded, 'answer')} hold the right one, but are wrong "
            "as they are not exactly it; the scorers ShortAnswer, Number and Option read it out of a reply"
        ]


class ContainsScorer(TextScorer):
    """Whether a right answer occurs in the reply, as whole words and whole numbers."""

    takes_several_answers = True

    def grade(self, output: str, reference: Reference) -> Grade:
        text = _own_text(output, reference)
        if not text:
            return self.unparsed()
        folded = self._folded(text)
        found = next((gold for gold in reference.answers if _stands_in(self._folded(gold), folded)), None)
        return Grade(text if found is None else found, {"accuracy": int(found is not None)})

    def _folded(self, text: str) -> str:
        return " ".join(_composed(text.casefold() if self.settings.ignore_case else text).split())


class F1Scorer(TextScorer):
    """Token overlap. Each metric takes its best value over the right answers."""

    metrics = ("f1", "exact_match")
    is_graded = True
    takes_several_answers = True

    def grade(self, output: str, reference: Reference) -> Grade:
        text = _own_text(output, reference)
        if not text:
            return self.unparsed()
        readings = _readings(text)
        pairs = [
            # The answer "A" or "?" would lose its only token, and equal every reply that has none.
            next(pair for pair in zip(readings, _readings(gold), strict=True) if pair[1])
            for gold in reference.answers
        ]
        exact = any(given == right for given, right in pairs)
        return Grade(text, {"f1": max(_f1(*pair) for pair in pairs), "exact_match": int(exact)})


def _own_text(output: str, reference: Reference) -> str:
    def own(text: str) -> str:
        return extra_questions.own_part(
            text, lambda before: _ANSWER_LABEL.search(before) is not None, reference.question
        )

    expects_questions = any(own(gold) != gold for gold in reference.answers)
    return (output if expects_questions else own(output)).strip()


def _as_seen(text: str) -> str:
    """Makes texts that look the same equal. NFKC would go too far, and turn x² into x2."""
    return unicodedata.normalize("NFC", _SPACE.sub(" ", _UNSEEN.sub("", text))).replace("\u2011", "-").strip()


def _caseless(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("−", "-")


def _stands_in(part: str, text: str) -> bool:
    return any(
        not (_INSIDE.match(text, start) or _DASH.match(text, start) or _INSIDE.match(text, start + len(part)))
        for start in places_of(part, text)
    )


def _readings(text: str) -> list[list[str]]:
    """Three token lists: without articles and punctuation, without punctuation, and with both."""
    lowered = _composed(text.lower())
    words = _PUNCTUATION.sub("", lowered)
    return [_TOKEN.findall(form) for form in (_ARTICLE.sub(" ", words), words, lowered)]


def _f1(given: list[str], right: list[str]) -> float:
    return 2 * (Counter(given) & Counter(right)).total() / (len(given) + len(right))
