"""What a judge decided. A letter or a number counts only where it is given as the verdict.

In falling order of trust: a label such as "Grade:" that opens a sentence, a first or last line that is
nothing else, and a sentence such as "my grade is B". Never "the answer is": a judge says that of the reply.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial

from evalfleet_api.scorers import Scale

_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_WRAPPING = " \t\r*_`#$\"'“”.。!()[]{}【】"
_DECIDES = r"grade|verdict|judge?ment|判定|结论|评级|等级"
_RATES = r"rating|score|评分|得分"
_LABEL = re.compile(
    r"(?:^|(?<=[.!?。;,{]))[ \t*#>_`-]{0,9}+(?:\"(?=\w+\":))?"
    r"(?:my |the )?(?P<final>final |overall |最终|总体)?"
    rf"(?:(?P<decides>{_DECIDES})|{_RATES}|(?P<overall>overall))(?:结果)?"
    r"(?: ?\([^()\n]{1,20}\))?[*\"]{0,2}+ ?[:=]"
    r"[ *]{0,4}+(?P<below>\n)?(?=(?P<rest>[^\n]{0,200}))",
    re.IGNORECASE | re.MULTILINE,
)
_ENCLOSED = re.compile(
    rf"\[\[([^][\n]{{1,20}})\]\]|<(?:{_DECIDES}|{_RATES})>([^<]{{1,20}})</|\\boxed\{{([^{{}}]{{1,20}})\}}[$\s.]*\Z",
    re.IGNORECASE,
)
_SENTENCE = re.compile(
    # "It says the rating is A" is about something else.
    r"(?:(?:\bmy|(?:\A|(?<=\n)|(?<=[.!?,] )|\b(?:so|therefore|thus|hence) )the)"
    rf" (?:final |overall )?(?:{_DECIDES}|rating) is:?|\bmy (?:final |overall )?score is"
    r"|\bI(?: would|'d)? (?:grade|rate|score|give) "
    r"(?:(?:the|this) (?:answer|response|reply|essay|solution)|it|this)(?: as)?(?-i: an?(?= ))?"
    rf"(?: (?:grade|{_RATES}) of)?|(?:{_DECIDES}|评分)(?:结果)?[是为]) ?(?=(?P<rest>[^\n]{{0,200}}))",
    re.IGNORECASE,
)
_SUPPOSES = re.compile(r"\b(?:if|unless|otherwise|had)\b[^.\n]*\Z|如果[^。\n]*\Z", re.IGNORECASE)

_MEANINGS = {"correct": "A", "yes": "A", "正确": "A"}
_MEANINGS |= {"incorrect": "B", "no": "B", "wrong": "B", "错误": "B", "不正确": "B"}
_WORD = "|".join(_MEANINGS)
_OPEN, _CLOSE = r"[ *_`$\"'“(\[{【]{0,8}+", r"[ *_`$\"'”)\]}】]{0,8}+"
_ENDS = rf"{_CLOSE}(?:\Z|[.,;:!。(–—]|(?<= )-|because\b|since\b|as\b)(?! ?or\b)"
_LETTER = re.compile(
    rf"{_OPEN}(?:(?P<letter>(?-i:[AB]))(?:[ .:)(*-]++(?P<gloss>{_WORD}))?|(?P<word>{_WORD})){_ENDS}",
    re.IGNORECASE,
)
_STATES = re.compile(
    rf"(?:(?P<first>yes|no), )?(?:the|this) (?:answer|response|reply) is (?P<word>{_WORD})", re.IGNORECASE
)
_NUMBER = re.compile(
    rf"{_OPEN}(?P<number>\d{{1,4}}+(?:\.\d{{1,4}}+)?+)(?!,?\d)(?:分| stars?| points?)?"
    rf"(?:{_CLOSE}\(?(?:/|(?:out )?of|满分) ?(?P<best>\d{{1,4}}+)分?)?+{_ENDS}(?! ?\d)",
    re.IGNORECASE,
)

# Gives the verdict that a text begins with, or if `whole` that is all of it.
_Reader = Callable[[str, bool], str | None]


def read_verdict(reply: str, scale: Scale | None, *, cut_off: bool = False) -> str | None:
    """A or B, or with a scale the rating."""
    lines = [line.strip() for line in reply.translate(_PLAIN_FORMS).splitlines() if line.strip(_WRAPPING)]
    if cut_off:
        # It may have been about to change its mind, unless it gave the verdict first.
        lines = lines[:1] if len(lines) > 1 and len(lines[0]) <= 20 else []
    if not lines:
        return None
    read: _Reader = partial(_rating, scale) if scale else _letter
    text = "\n".join(lines)
    if labelled := _labelled(text, read, rates=scale is not None):
        return labelled[-1]
    enclosed = {read(found[found.lastindex or 0], True) for found in _ENCLOSED.finditer(text)} - {None}
    alone = {read(line, True) for line in (lines[0], lines[-1])} - {None}
    return _if_agreed(enclosed or alone or _in_sentences(text, read))


def _labelled(text: str, read: _Reader, *, rates: bool) -> list[str | None]:
    """In the order in which they count. One that cannot be read takes back those before it."""
    found = []
    for label in _LABEL.finditer(text):
        verdict = read(label["rest"], bool(label["below"]))
        is_of_this_kind = not label["overall"] and rates != bool(label["decides"])
        if verdict is not None or (is_of_this_kind and not label["below"]):
            found.append((bool(label["final"] or label["overall"]), verdict))
    return [verdict for _, verdict in sorted(found, key=lambda item: item[0])]


def _in_sentences(text: str, read: _Reader) -> set[str | None]:
    stated = (
        found
        for found in _SENTENCE.finditer(text)
        if not _SUPPOSES.search(text, max(0, found.start() - 200), found.start())
    )
    return {read(found["rest"], False) for found in stated} - {None}


def _if_agreed(verdicts: Iterable[str | None]) -> str | None:
    first, *others = verdicts or [None]
    return None if others else first


def _letter(text: str, whole: bool) -> str | None:
    bare = text.strip(_WRAPPING)
    if stated := _STATES.fullmatch(bare):
        return _if_agreed({_MEANINGS[word.casefold()] for word in stated.groups() if word})
    found = _LETTER.fullmatch(bare) if whole else _LETTER.match(text)
    if found is None:
        return None
    words = (_MEANINGS[word.casefold()] for word in (found["gloss"], found["word"]) if word)
    return _if_agreed({found["letter"], *words} - {None})


def _rating(scale: Scale, text: str, whole: bool) -> str | None:
    found = _NUMBER.fullmatch(text.strip(_WRAPPING)) if whole else _NUMBER.match(text)
    if found is None or int(found["best"] or scale.max) != scale.max:
        return None
    return found["number"] if scale.min <= float(found["number"]) <= scale.max else None
