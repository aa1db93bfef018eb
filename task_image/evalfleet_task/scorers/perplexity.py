"""Perplexity per word and per byte, which unlike that per token can be compared between tokenizers."""

import math
import re
from collections.abc import Callable, Sequence

from evalfleet_api.metrics import Metric
from evalfleet_store.requests import Likelihood
from evalfleet_task.scorers.base import Grade, Reference
from evalfleet_task.scorers.ranking import LikelihoodScorer

_SPACE = re.compile(r"\s+")


def sizes_of(text: str) -> dict[str, int]:
    """As in lm-evaluation-harness, white space at either end of the text counts as one more word."""
    return {"words": 1 + sum(1 for _ in _SPACE.finditer(text)), "bytes": len(text.encode())}


def _metric(name: str, of_nats: Callable[[float], float]) -> Metric:
    def from_sums(log_likelihood: float, size: float) -> float:
        return of_nats(-log_likelihood / size)

    return Metric(name, unit="Plain", higher_is_better=False, from_sums=from_sums)


class PerplexityScorer(LikelihoodScorer):
    metrics = (
        _metric("word_perplexity", math.exp),
        _metric("byte_perplexity", math.exp),
        _metric("bits_per_byte", lambda nats: nats / math.log(2)),
    )
    is_graded = True
    needs_answer = False

    def grade(self, replies: Sequence[Likelihood], reference: Reference, primary: str) -> Grade:
        (reply,) = replies
        by_word, by_byte = ((reply.log_likelihood, reference.inputs[unit]) for unit in ("words", "bytes"))
        return Grade("", {"word_perplexity": by_word, "byte_perplexity": by_byte, "bits_per_byte": by_byte})
