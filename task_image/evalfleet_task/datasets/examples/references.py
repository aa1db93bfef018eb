"""A row's right answer, in the form that its scorer compares with."""

import re
from collections.abc import Sequence

from evalfleet_api.text import quote
from evalfleet_task.datasets.examples import labels
from evalfleet_task.datasets.examples.example import whole_question
from evalfleet_task.datasets.examples.labels import Form
from evalfleet_task.datasets.examples.rendering import Filled
from evalfleet_task.scorers import Reference, UnusableRowError
from evalfleet_task.scorers.base import BaseScorer
from evalfleet_task.scorers.letters import LETTERS
from evalfleet_task.templating.rows import refusal

# Where `answer` names a choice, these compare with its text.
OF_A_CHOICES_TEXT = ("Number", "Math", "F1")

_GROUPED_OR_DECIMAL = re.compile(r"[^\d.,]*+[1-9]\d{0,2}[.,]\d{3}\D*+")
_FLAGS = {"0": False, "false": False, "1": True, "true": True}


def reference_of(row: Filled, scorer: BaseScorer, forms: Sequence[Form]) -> Reference:
    gold, *others = _answers(row, scorer, forms) or [""]
    question = whole_question(row.system, row.history, row.prompt)
    try:
        return scorer.prepare(Reference(gold, row.choices, others, row.inputs, question, row.origin))
    except UnusableRowError as error:
        raise refusal(row.origin, error.field, error) from None


def _answers(row: Filled, scorer: BaseScorer, forms: Sequence[Form]) -> Sequence[str]:
    kind = scorer.settings.type
    if row.label:
        index = row.order.index(labels.right_choice(row.label, forms))
        letter, text = LETTERS[index], row.choices[index].strip()
        if kind == "Judge":
            return [f"{letter}. {text}"]
        if kind in OF_A_CHOICES_TEXT:
            return [text]
        # A choice's text that is itself a letter would pass for another choice.
        is_plain = text and text.upper() not in LETTERS[: len(row.choices)]
        return [letter, text] if scorer.takes_several_answers and is_plain else [letter]
    if kind == "Probability":
        return _flagged_choices(row)
    is_sign_unknown = (
        kind in ("Number", "Math") and row.may_group_by_dots and not scorer.settings.decimal_sign
    )
    if is_sign_unknown and _GROUPED_OR_DECIMAL.fullmatch(row.answers[0]):
        problem = f"in a file with semicolons, {quote(row.answers[0])} may have thousands or decimals"
        remedy = "write it like 1200 or 1.2, or set scorer.decimalSign"
        raise refusal(row.origin, "answer", f"{problem}; {remedy}")
    # A continuation's white space is part of its tokens.
    return row.answers if kind == "Greedy" else [answer.strip() for answer in row.answers]


def _flagged_choices(row: Filled) -> list[str]:
    flags = [_FLAGS.get(answer.strip().lower()) for answer in row.answers]
    if len(flags) != len(row.choices) or None in flags or not any(flags):
        problem = f"the Probability scorer needs a list of {len(row.choices)} flags, one for each choice"
        raise refusal(row.origin, "answer", f"{problem}; write 1 for a right choice, and 0 for a wrong one")
    return [letter for letter, flag in zip(LETTERS, flags, strict=False) if flag]
