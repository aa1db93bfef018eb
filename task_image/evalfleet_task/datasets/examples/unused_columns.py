"""Refusing a file in which an inferred prompt would leave out a column of text."""

import re
from collections.abc import Iterator, Sequence, Set

from evalfleet_api.datasets import Dataset
from evalfleet_api.text import quote
from evalfleet_task.datasets.examples.inference import (
    LETTER_COLUMNS,
    columns_named_in,
    first_rows,
    letter_column_names,
    require_no_known_column_left_out,
)
from evalfleet_task.datasets.files.selection import Selection
from evalfleet_task.templating.rows import Row, fold, refusal

# The patterns below match the words of a column's name, with a space after each word.
_ANSWER = "answer|solution|explanation|rationale|reason|reasoning|justification|cot|rubric|target|gold|truth"
_WHICH = (
    "worked|full|long|short|detailed|final|correct|expected|reference|official|ground|original|raw|"
    "sample|text|step|by|key|grading|scoring|en|zh"
)
# Such columns give the answer away, so they are no part of a question. A student_answer may be part of one.
_OF_THE_ANSWER = re.compile(
    rf"(?:(?:{_WHICH}) ?)*(?:{_ANSWER})s? ?(?:(?:{_ANSWER}|{_WHICH})s? ?)*"
    "|(?:参考|标准|正确|答案|解析|解释|解答)+ "
)
_METADATA = (
    "source|reference|citation|author|reviewer|review|annotator|editor|by|licen[cs]e|title|name|book|chapter|"
    "section|unit|lesson|course|exam|tag|keyword|subject|topic|subtopic|domain|field|skill|objective|standard|"
    r"\w*category|categories|type|label|level|difficulty|id|at|date|time|timestamp|created|updated|modified|"
    "meta|metadata|备注|来源"
)
# Such columns are metadata if their cells are short. That holds for a reviewer's note, but not a patient's.
_OF_THE_ROW = re.compile(
    rf"(?:.* )?(?:{_METADATA})s? |(?:(?:{_METADATA}|internal) )?(?:note|comment|remark)s? "
)
_OF_CHOICES = re.compile(
    r"(?!(?:n|num|number|is|has) |.* (?:count|type) $).*(?:choice|(?<!ad)option(?!al)|选项)"
)
_SENTENCE_WORDS, _PROSE_WORDS, _SHORT_TEXT, _LONG_TEXT = 3, 7, 120, 200
# Chinese, Japanese and Thai put no spaces between words, so two of their characters count as one.
_WORD = re.compile(
    r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]+"
)
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ADDRESS = re.compile(r"\w+://\S+")


def require_no_column_left_out(dataset: Dataset, selection: Selection, rendered: Set[str]) -> None:
    """`rendered` holds the columns that the row's templates use."""
    used = {*rendered, *columns_named_in(dataset)}
    for sources in selection.sources.values():
        _require_all_used(first_rows(dataset, sources), used, has_choices=dataset.has_choices)


def _require_all_used(rows: Sequence[Row], used: Set[str], *, has_choices: bool) -> None:
    require_no_known_column_left_out(rows, has_choices=has_choices)
    known = {*map(fold, used), "canary"}
    if LETTER_COLUMNS in used:
        known |= {fold(name) for row in rows for name in letter_column_names(row)}
    for name in dict.fromkeys(name for row in rows for name in row):
        words = "".join(
            f"{word} " for word in re.findall(r"[^\W\d_]+", fold(_CAMEL_CASE.sub(" ", name[:100])))
        )
        if fold(name) in known or _OF_THE_ANSWER.fullmatch(words):
            continue
        if not has_choices and _OF_CHOICES.match(words):
            origin = next(row.origin for row in rows if name in row)
            problem = f"the column {quote(name)} may hold choices"
            raise refusal(origin, "choices", f"{problem}; name it in choicesFrom, or write a prompt")
        texts = [(row, max(_texts_in(row.get(name)), key=len, default="")) for row in rows]
        filled = [(row, text) for row, text in texts if text and not _ADDRESS.fullmatch(text)]
        is_metadata = _OF_THE_ROW.fullmatch(words) or (has_choices and _OF_CHOICES.match(words))
        prose = [row for row, text in filled if (len(text) > _SHORT_TEXT if is_metadata else _is_prose(text))]
        long = [row for row, text in filled if len(text) > _LONG_TEXT]
        if found := long or (prose if 2 * len(prose) >= len(filled) else []):
            problem = f"the column {quote(name)} holds text that may belong in the question"
            raise refusal(found[0].origin, "prompt", f"{problem}; write a template with the columns to show")


def _texts_in(cell: object) -> Iterator[str]:
    waiting = [cell]
    while waiting:
        match waiting.pop():
            case str() as text:
                yield text.strip()
            case list() as items:
                waiting += items
            case dict() as members:
                waiting += members.values()


def _is_prose(text: str) -> bool:
    if all(word.istitle() and word[0].isupper() for word in text.split()):  # A name, with its initials.
        return False
    words = len(_WORD.findall(text[:_LONG_TEXT]))
    return words >= _PROSE_WORDS or (words >= _SENTENCE_WORDS and (text[-1] in ".?!。？！" or "\n" in text))
