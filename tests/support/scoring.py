"""A scorer by itself, on one reply."""

from evalfleet_api.scorers import Scorer
from evalfleet_task.scorers import Reference
from evalfleet_task.scorers.kinds import open_scorer


def scorer(kind, **settings):
    return open_scorer(Scorer.model_validate({"type": kind, **settings}))


def grade(kind, output, gold="", choices=(), *, also_right=(), inputs=None, **settings):
    """The right answer is prepared first, as planning does."""
    opened = scorer(kind, **settings)
    return opened.grade(output, opened.prepare(Reference(gold, choices, also_right, inputs or {})))
