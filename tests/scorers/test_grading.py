import math

import pytest

from evalfleet_api.scorers import Scorer
from evalfleet_task.requests import Likelihood
from evalfleet_task.scorers import Grade, Reference
from evalfleet_task.scorers.letters import LETTERS
from evalfleet_task.scorers.ranking import RankingScorer
from support import scoring
from support.shared import read_jsonl, shared_file


def replies(values, greedy=False):
    return [Likelihood("", value, greedy, 1, 1) for value in values]


def grade_ranking(values, choices, gold, primary="accuracy"):
    return RankingScorer(Scorer()).grade(replies(values), Reference(LETTERS[gold], choices), primary)


@pytest.mark.parametrize(
    ("output", "gold", "ignore_case", "extracted", "accuracy"),
    [
        (" Paris\n", "Paris", None, "Paris", 1),
        ("Paris.", "Paris", None, "Paris.", 0),
        ("paris", "Paris", None, "paris", 0),
        ("STRASSE", "Straße", True, "STRASSE", 1),
        ("7", "007", None, "7", 0),
        (" \n", "Paris", None, None, 0),
    ],
)
def test_exact_ignores_only_outer_white_space(output, gold, ignore_case, extracted, accuracy):
    assert scoring.grade("Exact", output, gold, ignoreCase=ignore_case) == Grade(
        extracted, {"accuracy": accuracy}
    )


def test_accuracy_norm_divides_by_characters_and_comes_second():
    grade = grade_ranking([-4.0, -6.0], ["é", "abc"], 1)
    assert grade.extracted == "A"
    assert list(grade.scores.items()) == [("accuracy", 0), ("accuracy_norm", 1)]


def test_the_first_choice_wins_a_tie():
    assert grade_ranking([-2.0, -1.0, -1.0], "xyz", 2) == Grade("B", {"accuracy": 0, "accuracy_norm": 0})


@pytest.mark.parametrize(("best", "letter"), [(25, "Z"), (26, "AA"), (27, "AB"), (255, "IV")])
def test_letters_go_on_after_z(best, letter):
    values = [-1.0 if index == best else -2.0 for index in range(256)]
    assert grade_ranking(values, ["x"] * 256, best).extracted == letter


@pytest.mark.parametrize("values", [[math.nan, -1.0], [-1.0, math.nan], [-math.inf, -math.inf]])
def test_likelihoods_that_rank_nothing_do_not_pick_the_first_choice(values):
    assert grade_ranking(values, "xy", 0) == Grade(None, {"accuracy": 0, "accuracy_norm": 0})


def test_a_missing_likelihood_is_an_error_not_a_grade():
    with pytest.raises(ValueError, match="longer"):
        grade_ranking([-1.0], "xy", 0)


@pytest.mark.parametrize("file", ["arc_easy_0shot.jsonl", "mmlu_5shot.jsonl"])
def test_rankings_are_graded_as_in_the_reference(file):
    for row in read_jsonl(shared_file(f"reference/{file}")):
        grade = grade_ranking(row["loglikelihoods"], [text[1:] for text in row["continuations"]], row["gold"])
        assert grade.scores == {"accuracy": row["acc"], "accuracy_norm": row["acc_norm"]}


@pytest.mark.parametrize("scorer", ["Number", "Option"])
@pytest.mark.parametrize("piece", [" ", "\n", "9", "1,", "111 ", "1/", "*", "(", "{", "#", "-", "\\text{"])
def test_a_reply_stuck_in_a_loop_is_still_graded(scorer, piece):
    # A pattern that backtracks would not get through this before the test run's own time limit.
    output = "The answer is " + piece * (200_000 // len(piece)) + "x"
    gold = {"Number": "7", "Option": "B"}[scorer]
    assert scoring.grade(scorer, output, gold, ("yes", "no")).scores == {"accuracy": 0}
