"""Scorers, which extract the answer from a model's reply and grade it. They never guess."""

from evalfleet_api.metrics import Metric
from evalfleet_task.scorers.base import Grade, Reference, TextScorer, UnusableRowError

__all__ = ["Grade", "Metric", "Reference", "TextScorer", "UnusableRowError"]
