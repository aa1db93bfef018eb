"""Infers a scorer from the right answers, if the manifest names none."""

import math
import re
from collections.abc import Sequence

from evalfleet_api.datasets import Dataset
from evalfleet_api.text import count, quote
from evalfleet_task.datasets.examples.answer_lists import LATEX_COMMAND, answers_in, cell_of, listed_answers
from evalfleet_task.datasets.examples.example import Example
from evalfleet_task.templating.rows import CellError, Row, as_text, refusal

_LONGEST_ANSWER = 200
_PLAIN_NUMBER = re.compile(r"[-−]?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_LOCAL_NUMBER = re.compile(r"[-−]?[0-9]{1,3}(([.'\s][0-9]{3})+(,[0-9]+)?|[0-9]*,[0-9]+)")
_GROUPED_NUMBER = re.compile(r"[-−]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_LATEX = re.compile(
    rf"(?<!\\)\\(?:{LATEX_COMMAND})|[\^_]\{{|\A(?:\$\$?[^$]*[^$\s]\$\$?|\\\(.+\\\)|\\\[.+\\\])\Z|\d\\%\Z|\A\\\$\d"
)
_FRACTION = re.compile(r"[-−]?(?:[1-9][0-9]{0,8} )?([1-9][0-9]{0,8}) ?/ ?([1-9][0-9]{0,8})")
# Numbers, signs, functions and variables. Three letters in a row are taken for a word.
_SYMBOLS = re.compile(
    r"(?:sqrt|sin|cos|tan|log|exp|[a-z]{1,2}+(?![a-z])|[0-9.,+\-−*/^=<>()\[\]{} √π∞±²³×·])++"
)
_OPERATION = re.compile(
    r"[\w)][\^²³]|[√π]|sqrt|\dpi\b|\d[a-z] ?[-+−] ?\w|\b[a-z] ?(?:\+ ?\w|= ?[-−\w]|[-−] \d)"
)
# Points, intervals, terms and percentages suit the Math scorer, but are no reason to choose it.
_QUANTITY = re.compile(r"[(\[{].*,.*[)\]}]|[-−]?[0-9]*[a-z]|[-−]?[0-9.]+ ?[%°]")


def scorer_for(rows: Sequence[Row], column: str, *, has_lists: bool) -> str:
    """Refuses a minority of odd answers, so that one typo cannot change how all rows are graded."""
    answers = [(row, _texts_in(row, column, has_lists=has_lists)) for row in rows]
    others = [(row, texts) for row, texts in answers if not all(_is_number(text, row) for text in texts)]
    is_maths = _is_maths([texts for _, texts in others], len(rows))
    odd = [(row, texts[0]) for row, texts in others if not any(_is_number(text, row) for text in texts)]
    if not is_maths and 0 < len(odd) < len(rows) / 2:
        problem = f"most answers are plain numbers, but {quote(odd[0][1])} is not"
        remedy = "correct it, or set scorer.type to Number, Math or ShortAnswer"
        raise refusal(odd[0][0].origin, "answer", f"{problem}; {remedy}")
    for row, text in ((row, texts[0]) for row, texts in others if len(texts) == 1):
        # Among formulas, 3,5 is two solutions, unless the file's semicolons say that commas are decimal.
        if _LOCAL_NUMBER.fullmatch(text) and (not is_maths or row.may_group_by_dots):
            problem = f"{quote(text)} may be a number in another notation"
            raise refusal(row.origin, "answer", f"{problem}; write it like 1200.5, or set scorer.type")
        if not is_maths and (len(text) > _LONGEST_ANSWER or "\n" in text):
            remedy = "set scorer.type: Number or Math for a worked solution, Judge or F1 for prose, or Exact"
            raise refusal(row.origin, "answer", f"{quote(text)} is no short answer; {remedy}")
    if is_maths:
        return "Math"
    # Number takes only one right answer.
    return "ShortAnswer" if others or any(len(texts) > 1 for _, texts in answers) else "Number"


def _texts_in(row: Row, column: str, *, has_lists: bool) -> list[str]:
    """The row's right answers. A faulty cell gives an empty one here, and is refused in rendering."""
    try:
        cell = cell_of(row, column)
        value = listed_answers(cell) if has_lists else answers_in(cell, column)
        return [as_text(item).strip() for item in (value if isinstance(value, list) else [value])] or [""]
    except CellError:
        return [""]


def notes_on_answers(
    given: Dataset, whole: Dataset, examples: Sequence[Example], *, has_lists: bool
) -> list[str]:
    """Warnings where the fields inferred for the `given` dataset may not be what its author meant."""
    notes = []
    if has_lists:
        notes.append(
            "a list in a cell was read as several right answers, of which a reply needs one; "
            'if the whole list is the answer, write answer: "{{ its_column | string }}"'
        )
    is_inferred = given.answer is None and not (given.scorer and given.scorer.type)
    if is_inferred and whole.effective_scorer.type == "ShortAnswer":
        formulas = [row.gold for row in examples if _is_latex(row.gold)]
        if formulas:
            notes.append(
                f"answers in LaTeX, such as {quote(formulas[0])}, were not compared by value "
                f"({count(len(formulas), 'row')}); for that, set scorer.type to Math"
            )
    return notes


def _is_latex(text: str) -> bool:
    return bool(_LATEX.search(text))


def _is_maths(others: Sequence[Sequence[str]], rows: int) -> bool:
    """`others` holds the answers of each row that are not all plain numbers."""
    texts = [text for answers in others for text in answers]
    words = sum(not any(map(_is_symbolic, answers)) for answers in others)
    if any(map(_is_latex, texts)):
        return words <= rows / 2
    # Without LaTeX, any date or code among the answers suggests that 3/4 is not a fraction.
    return not words and any(map(_is_formula, texts))


def _is_symbolic(text: str) -> bool:
    return (
        _is_latex(text)
        or _is_formula(text)
        or bool(
            _PLAIN_NUMBER.fullmatch(text)
            or (_QUANTITY.fullmatch(text) and _SYMBOLS.fullmatch(text.rstrip("%°")))
        )
    )


def _is_formula(text: str) -> bool:
    if fraction := _FRACTION.fullmatch(text):
        # An unreduced fraction, such as 6/8 or 120/80, may not be meant as a value.
        return math.gcd(int(fraction[1]), int(fraction[2])) == 1
    return bool(_SYMBOLS.fullmatch(text) and _OPERATION.search(text))


def _is_number(text: str, row: Row) -> bool:
    # Where dots may mark thousands, a comma is the decimal sign.
    return bool(
        _PLAIN_NUMBER.fullmatch(text) or (_GROUPED_NUMBER.fullmatch(text) and not row.may_group_by_dots)
    )
