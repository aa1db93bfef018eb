"""IFEval (Zhou et al. 2023): instructions that a program can check."""

from evalfleet_task.scorers.ifeval.scorer import IFEvalScorer

__all__ = ["IFEvalScorer"]
