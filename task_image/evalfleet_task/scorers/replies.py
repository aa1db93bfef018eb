"""Where a reply ends. With no stop string, a base model goes on to invent questions and answer them."""

import re
from collections.abc import Callable
from functools import lru_cache

_QUESTION_HEADING = re.compile(
    r"^[ \t]*+(?P<markdown>[#*][#* ]{0,7}+)?"
    r"(?:(?:(?:Next|New) )?(?:Question|Problem)|Q|User|Human|问题|题目|问) ?\d{0,4}+\*{0,2}+ ?[:：]",
    re.MULTILINE | re.IGNORECASE,
)
# A bare answer, and then a paragraph that asks something and is answered as the prompt's examples were.
_UNLABELLED_QUESTION = re.compile(
    r"\s*+(?P<answer>[^\s:：]{1,40}+)[ \t]*+\n\s*?\n[^?？]{1,2000}+[?？]"
    r"(?:[^\n]{0,500}+\n){1,28}?(?:Answer|答案) ?[:：]"
)
_BARE_ANSWER = re.compile(r"\W*+(?:[A-Z]|\d[\d.,/]*+)\W*+")
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")
_LONGEST_QUESTION = 2000
# A made-up question may differ from the asked one in a single name or number.
_WORDS_PER_NEW_WORD = 12


def own_part(output: str, holds_an_answer: Callable[[str], bool], question: str = "") -> str:
    """The reply, up to the first question that the model made up.

    Chat models repeat the question that they were asked: at the very start, after a lead-in that ends
    with a colon, under a Markdown heading, or in the words of `question`. Those end the reply only once
    it has given an answer.
    """
    if (went_on := _UNLABELLED_QUESTION.match(output)) and _BARE_ANSWER.fullmatch(went_on["answer"]):
        return output[: went_on.end("answer")]
    start = 0
    for heading in _QUESTION_HEADING.finditer(output):
        before = output[start : heading.start()]
        if not _may_repeat(heading, before, question) or holds_an_answer(before):
            return output[: heading.start()]
        start = heading.start()
    return output


def _may_repeat(heading: re.Match[str], before: str, question: str) -> bool:
    if heading["markdown"] or heading.start() == 0 or before.rstrip().endswith((":", "：")):
        return True
    if _BARE_ANSWER.fullmatch(before):
        return False
    line = heading.string[heading.end() : heading.end() + _LONGEST_QUESTION].lstrip().partition("\n")[0]
    words, asked = _WORD.findall(line.casefold()), _words_of(question)
    new = [word for word in words if word not in asked]
    return bool(words) and len(new) <= len(words) // _WORDS_PER_NEW_WORD and not any(map(str.isdigit, new))


# A reply may have many headings, and a row's repeats are graded one after another.
@lru_cache(maxsize=1)
def _words_of(question: str) -> frozenset[str]:
    return frozenset(_WORD.findall(question.casefold()))
