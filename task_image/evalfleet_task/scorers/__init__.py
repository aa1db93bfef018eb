"""Reading an answer out of a model's reply, and grading it. What cannot be read is never guessed."""

from evalfleet_api.metrics import Metric
from evalfleet_task.scorers.base import Grade, Reference, TextScorer, UnusableRowError

__all__ = ["Grade", "Metric", "Reference", "TextScorer", "UnusableRowError"]
