"""Where a reply ends. With no stop string, a base model goes on to invent questions and answer them."""

import re
from collections.abc import Callable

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


def own_part(output: str, holds_an_answer: Callable[[str], bool]) -> str:
    """The reply, up to the first question that the model made up.

    Chat models repeat the question that they were asked: at the very start, after a lead-in that ends
    with a colon, or under a Markdown heading. Those end the reply only once it has given an answer.
    """
    if (went_on := _UNLABELLED_QUESTION.match(output)) and _BARE_ANSWER.fullmatch(went_on["answer"]):
        return output[: went_on.end("answer")]
    start = 0
    for heading in _QUESTION_HEADING.finditer(output):
        before = output[start : heading.start()]
        may_repeat = heading["markdown"] or heading.start() == 0 or before.rstrip().endswith((":", "："))
        if not may_repeat or holds_an_answer(before):
            return output[: heading.start()]
        start = heading.start()
    return output
