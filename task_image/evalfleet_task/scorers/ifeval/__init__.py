"""IFEval (Zhou et al. 2023): instructions whose observance a program can check."""

from evalfleet_task.scorers.ifeval.scorer import IFEvalScorer

__all__ = ["IFEvalScorer"]
