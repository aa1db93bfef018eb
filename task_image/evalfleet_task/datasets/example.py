"""A row after its templates are filled in. It is the same for every model."""

from dataclasses import dataclass
from typing import NamedTuple


class Turn(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Shot:
    prompt: str
    answer: str


@dataclass(frozen=True, slots=True)
class Example:
    # The position among the dataset's rows, from 0.
    index: int
    # The row's `id` column, or else its index.
    id: str
    # The file and line, for messages: "data/quiz.csv, line 7".
    origin: str
    system: str | None
    shots: tuple[Shot, ...]
    prompt: str
    choices: tuple[str, ...]
    # What the scorer compares with: a choice's letter under Option, the number under Number.
    gold: str
    # The index of the right choice, for a dataset that ranks choices or uses the Option scorer.
    gold_choice: int | None
    # The turns of a conversation that come before the prompt.
    history: tuple[Turn, ...] = ()
