"""Reads several right answers from one text cell, which is how a table has to hold them."""

import ast
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalfleet_api.text import quote
from evalfleet_task.templating.rows import CellError, Row, fold, parse_json, refusal

LATEX_COMMAND = (
    r"(?:[dtc]?frac|sqrt|[dt]?binom|boxed|left|right|begin|text(?:bf|rm)?|mbox|math(?:bb|bf|rm|cal)|operatorname"
    r"|over(?:line)?|bar|vec|hat|cdot|times|div|pm|pmod|circ|infty|[lgn]eq?|approx|equiv|in|cup|cap|emptyset"
    r"|sum|prod|int|lim|log|ln|exp|(?:arc)?(?:sin|cos|tan)|cot|sec|csc|[lc]dots|lfloor|langle|angle"
    r"|pi|alpha|beta|[gG]amma|[dD]elta|epsilon|theta|lambda|mu|rho|[sS]igma|tau|phi|[oO]mega)(?![A-Za-z])"
)

_PLURAL = re.compile(
    r"(?:answers|aliases|targets|references|golds|truths|alternatives|synonyms)(?![a-z])|answer.?list"
)
_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
# pandas writes a list, a tuple or a set with commas, and an array without.
_PYTHON_LIST = re.compile(rf"[\[({{]\s*+(?:(?:{_QUOTED})\s*+,?\s*+)++[\])}}]")
_NUMBER = r"-?\d++(?:\.\d*+)?"
_ARRAY_OF_NUMBERS = re.compile(rf"\[\s*+{_NUMBER}(?:\s++{_NUMBER})++\s*+]")
# How Python prints a NumPy array, and one of its string items.
_ARRAY = re.compile(r"(?:np\.)?array\((\[.*])(?:,\s*dtype=[^()]*)?\)", re.DOTALL)
_NUMPY_TEXT = re.compile(rf"np\.str_\(({_QUOTED})\)")
_UNESCAPED_LATEX = re.compile(rf"(?<!\\)\\{LATEX_COMMAND}")
# A question with one of these words may have a whole list as its answer.
_ASKS_FOR_A_LIST = re.compile(
    r"\b(?:list|array|sort(?:ed)?|order|arrange|rank|sequence|split|tokeni[sz]e|extract|output|prints?|returns?"
    r"|evaluates?|json|python|all|both|every|(?:what|which|who) (?:are|were)"
    r"|(?:name|give|which|what)(?: the)? (?:two|three|four|five|[2-9]))\b|\[[^][]*,|列出|排序|哪些",
    re.IGNORECASE,
)
# This share of questions may contain such a word by chance.
_BY_CHANCE = 0.2
_BRACKETED = re.compile(r"\[.*]|\{.*}|\([^()]*\)", re.DOTALL)
_STARTS_WITH_A_QUOTE = re.compile(r""".\s*['"‘’“”„«「]""")
# Intervals and points contain no words: their letters are variables, LaTeX commands, or these names.
_WORD = re.compile(
    r"(?<![^\W\d_])(?<!\\)(?!(?i:inf|infinity|oo|pi|sqrt|ln|log|exp)\b)(?:[^\W\d_]{2}|[A-Z]\b)"
)
_BROKEN_LIST = re.compile(r"\[\s*[‘“„«「].*]|\[\s*['\"].*\s\.\.\.\s.*]", re.DOTALL)
_OBJECT = re.compile(rf"\{{\s*(?:{_QUOTED})\s*:")


def answers_in(cell: object, column: str) -> object:
    """The list that a cell's text stands for, or else the cell. Raises CellError if that is ambiguous."""
    if _PLURAL.search(fold(column)):
        return listed_answers(cell)
    # A list of numbers is far more often one answer: an interval, a vector, or a program's result.
    if _lists_texts(cell):
        raise CellError(_ambiguity_message(cell, column))
    return cell


def listed_answers(cell: object) -> object:
    """Like `answers_in`, for a column that is known to hold several right answers."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if _OBJECT.match(text):
        remedy = 'name its list of answers, as in "{{ (answers | fromjson).text }}"'
        raise CellError(f"{quote(cell)} is an object; {remedy}")
    items = _list_in(text)
    if items is None and _may_list_texts(text):
        raise CellError(
            f'{quote(cell)} may be several right answers; write them as a JSON list, such as ["a", "b"], '
            'or for one answer write "{{ name | string }}"'
        )
    return cell if items is None else items


def holds_unnamed_lists(rows: Sequence[Row], column: str, question: str | None) -> bool:
    """Whether a column's cells list several right answers, although its name does not say so.

    This is for datasets with no `answer` field. It refuses lists that could be the answers themselves.
    """
    cells = [(row, cell) for row in rows if isinstance(cell := cell_of(row, column), str)]
    lists = [(row, cell, items) for row, cell in cells if (items := _list_in(cell.strip()))]
    if _PLURAL.search(fold(column)):
        # Lists of several numbers may be intervals or vectors, unless some cell has one item or text.
        is_open = all(
            len(items) > 1 and not any(isinstance(item, str) for item in items) for *_, items in lists
        )
        doubtful = lists if is_open else []
    elif any(_lists_texts(cell) for _, cell, _ in lists):
        several = [found for found in lists if len(found[2]) > 1] or lists
        # Without a column for the question, any other may hold it.
        doubtful = [found for found in several if _asks_for_a_list(found[0], column, question, found[2])]
        if len(doubtful) <= _BY_CHANCE * len(several):
            return True
    else:
        # A list with curly quotes, or a truncated array, would be compared as plain text.
        doubtful = [(row, cell, []) for row, cell in cells if _BROKEN_LIST.fullmatch(cell.strip())]
    if doubtful:
        row, cell, _ = doubtful[0]
        raise refusal(row.origin, "answer", _ambiguity_message(cell, column))
    return False


def cell_of(row: Row, column: str) -> object:
    """None if the row lacks the column or has it twice, which rendering refuses later."""
    try:
        return row.get(row.column(column) or column)
    except CellError:
        return None


def _asks_for_a_list(row: Row, column: str, question: str | None, items: Sequence[object]) -> bool:
    names = [question] if question else [name for name in row if name != column]
    asked = " ".join(str(row.get(name, "")) for name in names)
    # A list of the question's own words is probably a selection or an ordering of them.
    return bool(_ASKS_FOR_A_LIST.search(asked)) or (
        len(items) > 1 and all(str(item) in asked for item in items)
    )


def _ambiguity_message(cell: object, column: str) -> str:
    name = column if column.isidentifier() else f"row[{column!r}]"
    rename = "" if _PLURAL.search(fold(column)) else "name the column answers or "
    several = f"{name} | fromjson" if rename else name
    return (
        f"{quote(str(cell))} may be several right answers, or one that is a list; for several, {rename}"
        f'write answer: "{{{{ {several} }}}}", and for one write answer: "{{{{ {name} | string }}}}"'
    )


def _lists_texts(cell: object) -> bool:
    items = (
        _list_in(cell.strip()) if isinstance(cell, str) and not cell.lstrip().startswith(("(", "{")) else None
    )
    return bool(items and all(isinstance(item, str) for item in items))


def _may_list_texts(text: str) -> bool:
    has_words = re.search("[,;，、]", text) and _WORD.search(text)
    return bool(_BRACKETED.fullmatch(text) and (has_words or _STARTS_WITH_A_QUOTE.match(text)))


def _list_in(text: str) -> list[Any] | None:
    if array := _ARRAY.fullmatch(text):
        text = array[1]
    if not text.startswith(("[", "{", "(")):
        return None
    if _UNESCAPED_LATEX.search(text):
        # The list was typed by hand, so the \f of \frac is not a form feed.
        text = text.replace("\\", "\\\\")
    if _ARRAY_OF_NUMBERS.fullmatch(text):
        text = f"[{','.join(number.rstrip('.') for number in text[1:-1].split())}]"
    with suppress(CellError):
        items = parse_json(text)
        return items if isinstance(items, list) else None
    text = _NUMPY_TEXT.sub(r"\1", text)
    if _PYTHON_LIST.fullmatch(text):
        # Python warns of a backslash that escapes nothing, and keeps it.
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, text)]
    return None
