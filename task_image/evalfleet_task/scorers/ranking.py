"""The scorers of log-likelihoods."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from evalfleet_store.requests import Likelihood
from evalfleet_task.scorers.base import BaseScorer, Grade, Reference
from evalfleet_task.scorers.letters import LETTERS


class LikelihoodScorer(BaseScorer, ABC):
    @abstractmethod
    def grade(self, replies: Sequence[Likelihood], reference: Reference, primary: str) -> Grade:
        """The grade's `extracted` is the choice that the metric `primary` picks."""


class RankingScorer(LikelihoodScorer):
    """The likeliest choice, and the likeliest per character. The first choice wins a tie."""

    metrics = ("accuracy", "accuracy_norm")

    def grade(self, replies: Sequence[Likelihood], reference: Reference, primary: str) -> Grade:
        values = [reply.log_likelihood for reply in replies]
        if not _can_rank(values):
            return Grade(None, dict.fromkeys(self.metrics, 0))
        picks = self.picks(values, reference.choices)
        scores = {metric: int(pick == reference.gold) for metric, pick in picks.items()}
        return Grade(picks[primary], scores, extracted_by=picks)

    @classmethod
    def picks(cls, values: Sequence[float], choices: Sequence[str]) -> dict[str, str]:
        """The letter that each metric chooses."""
        per_character = [value / max(len(choice), 1) for value, choice in zip(values, choices, strict=True)]
        return dict(zip(cls.metrics, map(_first_highest, (values, per_character)), strict=True))


class GreedyScorer(LikelihoodScorer):
    """Whether greedy decoding would write the right answer, token for token."""

    def grade(self, replies: Sequence[Likelihood], reference: Reference, primary: str) -> Grade:
        (reply,) = replies
        if math.isnan(reply.log_likelihood):
            return Grade(None, {"accuracy": 0})
        return Grade(reference.gold if reply.greedy else "", {"accuracy": int(reply.greedy)})


class ProbabilityScorer(LikelihoodScorer):
    """The share of the choices' probability that falls on the right ones."""

    metrics = ("probability",)
    is_graded = True
    takes_several_answers = True

    def grade(self, replies: Sequence[Likelihood], reference: Reference, primary: str) -> Grade:
        values = [reply.log_likelihood for reply in replies]
        if not _can_rank(values):
            return Grade(None, {"probability": 0})
        best = max(values)
        masses = {letter: math.exp(value - best) for letter, value in zip(LETTERS, values, strict=False)}
        share = math.fsum(masses[letter] for letter in reference.answers) / math.fsum(masses.values())
        return Grade(_first_highest(values), {"probability": share})


def _can_rank(values: Sequence[float]) -> bool:
    """False for NaN or no finite value. Such a model would pick A on every row, and score at chance level."""
    return not any(map(math.isnan, values)) and math.isfinite(max(values))


def _first_highest(values: Sequence[float]) -> str:
    return LETTERS[max(range(len(values)), key=values.__getitem__)]
