"""Scoring a document that is longer than the window, in the windows of lm-evaluation-harness."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalfleet_store.requests import Likelihood


class Window(NamedTuple):
    # The model is fed all but the last.
    tokens: list[int]
    # An index into `tokens`.
    first_scored: int


def rolling_windows(prefix: int, tokens: list[int], size: int) -> Iterator[Window]:
    """Each token is scored once, and the first is conditioned on `prefix`.

    A window scores `size` tokens from one token of context. The last has fewer, and fills up with context.
    """
    whole = [prefix, *tokens]
    for start in range(0, len(tokens), size):
        end = min(start + size, len(tokens))
        first = max(0, end - size)
        yield Window(whole[first : end + 1], start + 1 - first)


def total(key: str, windows: Sequence[Likelihood]) -> Likelihood:
    """A document's likelihood, from those of its windows."""
    return Likelihood(
        key,
        log_likelihood=math.fsum(window.log_likelihood for window in windows),
        greedy=all(window.greedy for window in windows),
        prompt_tokens=sum(window.prompt_tokens for window in windows),
        output_tokens=sum(window.output_tokens for window in windows),
        served_as=windows[-1].served_as if windows else None,
    )
