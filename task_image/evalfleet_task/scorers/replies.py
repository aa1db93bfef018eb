"""Where a reply ends. With no stop string, a base model goes on to invent questions and answer them."""

import re
from collections.abc import Callable, Set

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
    if not _QUESTION_HEADING.search(output):
        return output
    start, asked = 0, set(_WORD.findall(question.casefold()))
    for heading in _QUESTION_HEADING.finditer(output):
        before = output[start : heading.start()]
        may_repeat = heading["markdown"] or heading.start() == 0 or before.rstrip().endswith((":", "："))
        line = output[heading.end() : heading.end() + _LONGEST_QUESTION].lstrip().partition("\n")[0]
        may_repeat = may_repeat or (_restates(line, asked) and not _BARE_ANSWER.fullmatch(before))
        if not may_repeat or holds_an_answer(before):
            return output[: heading.start()]
        start = heading.start()
    return output


def _restates(line: str, asked: Set[str]) -> bool:
    words = _WORD.findall(line.casefold())
    new = [word for word in words if word not in asked]
    return bool(words) and len(new) <= len(words) // _WORDS_PER_NEW_WORD and not any(map(str.isdigit, new))
