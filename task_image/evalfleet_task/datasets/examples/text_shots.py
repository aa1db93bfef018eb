"""Reads few-shot examples as papers publish them: plain text, with turns that start `Q:` and `A:`."""

import re

from evalfleet_task.datasets.examples.example import Shot
from evalfleet_task.datasets.formats.sources import Source
from evalfleet_task.templating.rows import MAX_ROW_LENGTH

ENDING = ".txt"

_QUESTION = re.compile(r"^(?=Q: )", re.MULTILINE)
_ANSWER = re.compile(r"^A: ", re.MULTILINE)
# Text above such a rule is a notice, and not part of the prompt.
_RULE = re.compile(r"^-{3,}$", re.MULTILINE)


def question_in(prompt: str) -> str:
    """Drops what follows the `A:`, such as a cue to reason, so that the question can match an example."""
    question, mark, _ = prompt.rpartition("\nA:")
    return question + mark or prompt


def read(source: Source) -> tuple[str | None, list[Shot]]:
    """The instruction before the first question, and the examples."""
    source.require_file()
    head, *blocks = _QUESTION.split(source.text(MAX_ROW_LENGTH, "keep only the examples in it"))
    if not blocks:
        raise source.refusal("there is no example; start each with a line 'Q: ...', and go on with 'A: ...'")
    shots, line_number = [], head.count("\n") + 1
    for block in blocks:
        question, *answer = _ANSWER.split(block, maxsplit=1)
        if not answer:
            raise source.refusal(
                "this question has no answer; add a line that starts with 'A: '", line_number
            )
        shots.append(Shot(f"{question}A:", answer[0].rstrip()))
        line_number += block.count("\n")
    return _RULE.split(head)[-1].strip() or None, shots
