"""The names of choices: A to Z, then AA, AB and so on."""

from string import ascii_uppercase

from evalfleet_api.datasets import MAX_CHOICES

LETTERS = tuple(first + last for first in ("", *ascii_uppercase) for last in ascii_uppercase)[:MAX_CHOICES]
_INDEXES = {letter: index for index, letter in enumerate(LETTERS)}


def index_of(letter: str, count: int) -> int | None:
    """Which of `count` choices the letter names, if any."""
    index = _INDEXES.get(letter, count)
    return index if index < count else None
