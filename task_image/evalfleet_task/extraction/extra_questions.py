"""Cuts off the further questions that a base model invents and answers when it has no stop string."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import chain

from evalfleet_task.extraction.words import all_words

_HEADING = (
    r"(?=[^\n:：]{1,40}+[:：])[ \t]*+(?P<markdown>[#*][#* ]{0,7}+)?(?i:<question>) ?\d{0,4}+\*{0,2}+ ?[:：]"
)
# A reply that repeats more questions than this is stuck in a loop.
_MOST_HEADINGS = 20
# A bare answer, followed by a new question that is answered in the style of the few-shot examples.
_UNLABELLED_QUESTION = re.compile(
    r"\s*+(?P<answer>(?P<first>[^\s:：]{1,40}+)(?:(?<=[A-Z]\.) [^\n]{1,100}+)?)[ \t]*+\n\s*?\n"
    r"(?:[^?？]{1,2000}+[?？]|(?:[^\n]{0,500}+\n){1,6}?A\. )(?:[^\n]{0,500}+\n){1,28}?(?:Answer|答案) ?[:：]"
)
_BARE_ANSWER = re.compile(r"\W*+(?:[A-Z]|\d[\d.,/]*+)\W*+")
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")
_LONGEST_QUESTION = 2000
# A made-up question may differ from the asked one in a single name or number.
_WORDS_PER_NEW_WORD = 12


def own_part(output: str, holds_an_answer: Callable[[str], bool], question: str = "") -> str:
    """The reply up to the first question that the model made up.

    Chat models often repeat the question that they were asked: at the very start, after a lead-in that ends
    with a colon, under a Markdown heading, or in the words of `question`. Such a repeat ends the reply only
    if an answer precedes it.
    """
    if (went_on := _UNLABELLED_QUESTION.match(output)) and _BARE_ANSWER.fullmatch(went_on["first"]):
        return output[: went_on.end("answer")]
    start, words = 0, all_words()
    # A search for the line break is several times as fast as one for the start of a line.
    headings = chain([words[_HEADING].match(output)], words[rf"\n{_HEADING}"].finditer(output))
    for number, heading in enumerate(filter(None, headings)):
        end = heading.start() + heading[0].startswith("\n")
        before = output[start:end]
        if number > _MOST_HEADINGS or not _may_repeat(heading, before, question) or holds_an_answer(before):
            return output[:end]
        start = end
    return output


def _may_repeat(heading: re.Match[str], before: str, question: str) -> bool:
    if heading["markdown"] or not heading[0].startswith("\n") or before.rstrip().endswith((":", "：")):
        return True
    if _BARE_ANSWER.fullmatch(before):
        return False
    line = heading.string[heading.end() : heading.end() + _LONGEST_QUESTION].lstrip().partition("\n")[0]
    words, asked = _WORD.findall(line.casefold()), _words_of(question)
    new = [word for word in words if word not in asked]
    return bool(words) and len(new) <= len(words) // _WORDS_PER_NEW_WORD and not any(map(str.isdigit, new))


# Cached, because a reply may have many headings, and a row's repeats are graded one after another.
@lru_cache(maxsize=1)
def _words_of(question: str) -> frozenset[str]:
    return frozenset(_WORD.findall(question.casefold()))
