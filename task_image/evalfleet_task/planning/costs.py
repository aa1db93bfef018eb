"""What a row costs to ask, in tokens."""

from bisect import bisect_left
from typing import NamedTuple

from evalfleet_store.requests import prompt_text
from evalfleet_task.planning.prompts import Rendered


class RowCost(NamedTuple):
    # The cost if the row follows the previous row in the same task.
    tokens: int
    # The extra cost if the row is the first of a task: the prefix that it would have shared.
    restart: int
    # The length of that prefix, even if only a server's cache gains from it.
    shared: int


def row_cost(row: Rendered, before: Rendered | None) -> RowCost:
    """The row's measured tokens, shared out by characters. A generation is charged all of its maxTokens."""
    text = prompt_text(row.prompt)
    lengths = [len(continuation) for continuation in row.continuations]
    per_character = row.tokens / max(1, len(text) + max(lengths, default=0))
    whole = round(per_character * (len(text) + sum(lengths))) + row.output_tokens
    shared = round(per_character * _shared_length(text, prompt_text(before.prompt))) if before else 0
    # An endpoint is sent each conversation whole.
    restart = shared if isinstance(row.prompt, str) else 0
    return RowCost(max(1, whole - restart), restart, shared)


def _shared_length(one: str, other: str) -> int:
    return bisect_left(range(len(one)), True, key=lambda length: not other.startswith(one[: length + 1]))
