"""What a judge decided. A letter or a number counts only where it is given as the verdict."""

import re

from evalfleet_api.scorers import Scale

_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_WRAPPING = " \t\r\n*_`#\"'“”.。!()[]【】"
_OPEN = r"[\s*_`\"'“(\[{【]{0,8}+"
_CLOSE = r"[ *_`\"'”)\]}】]{0,8}+"
# Not "answer": a judge says that of the reply that it grades, which may well be A or 7.
_GIVEN_AS = (
    r"(?:(?:\b(?:grade|verdict|judge?ment|rating|score)[*\"]{0,2}+(?: (?:is|of|would be)\b:?| ?[:=])"
    r"|\bI (?:would )?(?:grade|rate|score) (?:it|this|the \w+)(?: as| an?\b)?"
    r"|(?:评分|评级|等级|得分|判定|结论)(?:结果)?[是为:]{1,2})" + _OPEN + r"|\[\[)"
)
_WORDS = {"a": "A", "correct": "A", "yes": "A", "正确": "A"}
_WORDS |= {"b": "B", "incorrect": "B", "no": "B", "wrong": "B", "错误": "B", "不正确": "B"}
# A capital A before another word is the article.
_WORD = r"(?-i:A(?! (?!because|since|as\b)[a-z])|B)(?![A-Za-z])|(?:in)?correct\b|不?正确|错误"
_LABEL = rf"(?P<verdict>{_WORD})(?P<hedge>{_CLOSE}(?:or|/|或){_OPEN}(?:{_WORD})|(?<=[AB])[-+])?"
_NUMBER = (
    r"(?P<verdict>\d{1,4}+(?:\.\d{1,4}+)?+)(?!\d)"
    rf"(?:{_CLOSE}(?:/|out of) ?(?P<best>\d{{1,4}}+))?(?P<hedge>{_CLOSE}(?:or|to|-|–|~|或) ?\d|,\d| ?%)?"
)
_STATED_LABEL, _STATED_NUMBER = (re.compile(_GIVEN_AS + part, re.IGNORECASE) for part in (_LABEL, _NUMBER))
# After the last verdict that can be read, it takes that one back.
_VERDICT_LINE = re.compile(
    r"^[ *#]{0,8}+(?:final )?(?:grade|verdict|rating|score)\*{0,2}+:", re.IGNORECASE | re.MULTILINE
)
_BARE_NUMBER = re.compile(_NUMBER, re.IGNORECASE)
_SENTENCE = re.compile(
    r"(?:(?:the|this) (?:answer|response|reply) is |(?-i:(?P<letter>[AB]))[.:) (]+)(?P<word>\w+)", re.I
)


def read_verdict(reply: str, scale: Scale | None, *, cut_off: bool = False) -> str | None:
    """A or B, or with a scale the rating."""
    lines = [line for line in reply.translate(_PLAIN_FORMS).splitlines() if line.strip(_WRAPPING)]
    if cut_off:
        # It may have been about to change its mind, unless it gave the verdict first.
        lines = lines[:1] if len(lines) > 1 and len(lines[0]) <= 20 else []
    if not lines:
        return None
    text = "\n".join(lines)
    if stated := list((_STATED_NUMBER if scale else _STATED_LABEL).finditer(text)):
        last = stated[-1]
        if last["hedge"] or _VERDICT_LINE.search(text, last.end()):
            return None
        return _rating(last, scale) if scale else _word(last["verdict"])
    ends = (line.strip(_WRAPPING) for line in (lines[0], lines[-1]))
    found = {_rating(_BARE_NUMBER.fullmatch(line), scale) if scale else _label(line) for line in ends} - {
        None
    }
    return found.pop() if len(found) == 1 else None


def _word(text: str) -> str | None:
    return _WORDS.get(text.casefold())


def _label(line: str) -> str | None:
    sentence = _SENTENCE.fullmatch(line)
    if sentence is None:
        return _word(line)
    meant = _word(sentence["word"]) if sentence["word"].casefold() not in ("a", "b", "yes", "no") else None
    return meant if sentence["letter"] in (None, meant) else None


def _rating(found: re.Match[str] | None, scale: Scale) -> str | None:
    if found is None or found["hedge"] or int(found["best"] or scale.max) != scale.max:
        return None
    return found["verdict"] if scale.min <= float(found["verdict"]) <= scale.max else None
