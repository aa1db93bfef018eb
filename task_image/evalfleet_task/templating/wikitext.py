"""Undoing the spaces and marks that WikiText's tokenizer put into its articles.

The rules and their order give the text that lm-evaluation-harness scores, oddities included.
"""

from collections.abc import Iterable

_BEFORE_BRACKETS = (
    ("s '", "s'"),
    *((f"/' {digit}/", "/'[0-9]/") for digit in range(10)),
    *((f" @{mark}@ ", mark) for mark in "-,."),
    *((f" {mark} ", f"{mark} ") for mark in ":;.!?,"),
)
_BRACKETS = ("()", "[]", "{}", '""', "''")
_AFTER_BRACKETS = (
    *((" ".join("=" * depth), "=" * depth) for depth in (4, 3, 2)),
    (" ° ", "°"),
    (" \n", "\n"),
    ("\n ", "\n"),
    (" N ", " 1 "),
    (" 's", "'s"),
)


def detokenize(text: str) -> str:
    text = _replaced(text, _BEFORE_BRACKETS)
    for marks in _BRACKETS:
        text = _trimmed_between(text, marks[0], marks[1])
    return _replaced(text, _AFTER_BRACKETS)


def _replaced(text: str, rules: Iterable[tuple[str, str]]) -> str:
    for old, new in rules:
        text = text.replace(old, new)
    return text


def _trimmed_between(text: str, opening: str, closing: str) -> str:
    """Removes the white space just inside each pair of marks. A pair may span lines."""
    parts, position = [], 0
    while (start := text.find(opening, position) + 1) and (end := text.find(closing, start)) >= 0:
        parts += [text[position:start], text[start:end].strip(), closing]
        position = end + 1
    return "".join(parts) + text[position:]
