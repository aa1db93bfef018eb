"""Mathematical answers, compared by value."""

from evalfleet_task.scorers.maths.scorer import MathScorer

__all__ = ["MathScorer"]
