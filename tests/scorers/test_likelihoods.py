"""The scorers of log-likelihoods, at the edges that a sound model does not reach."""

import math

import pytest

from evalfleet_api.scorers import Scorer
from evalfleet_store.requests import Likelihood
from evalfleet_task.scorers import Reference
from evalfleet_task.scorers.kinds import open_scorer


def grade(kind, values, reference):
    scorer = open_scorer(Scorer(type=kind))
    return scorer.grade([Likelihood("", value, True, 1, 1) for value in values], reference, scorer.metrics[0])


@pytest.mark.parametrize("shift", [0, -5000])
def test_probability_is_the_share_of_the_right_choices_however_unlikely_all_are(shift):
    values = [math.log(mass) + shift for mass in (0.01, 0.05, 0.02)] + [-math.inf]
    result = grade("Probability", values, Reference("A", list("wxyz"), ["C"]))
    assert (result.extracted, result.scores) == ("B", {"probability": pytest.approx(3 / 8)})


@pytest.mark.parametrize(
    ("kind", "values"),
    [("Probability", [-1, math.nan]), ("Probability", [-math.inf] * 2), ("Greedy", [math.nan])],
)
def test_what_is_no_number_is_unparsed(kind, values):
    assert grade(kind, values, Reference("A", ["x", "y"])).extracted is None
