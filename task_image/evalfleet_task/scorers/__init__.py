"""Reading an answer out of a model's reply, and grading it. What cannot be read is never guessed."""

from evalfleet_task.scorers.grading import Grade, grade_ranking, grade_text

__all__ = ["Grade", "grade_ranking", "grade_text"]
