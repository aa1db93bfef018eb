import math

import pytest

from evalfleet_api.scorers import Scorer
from evalfleet_store.requests import Likelihood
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


ASKED = "Janet's ducks lay 16 eggs. She sells 9 at $2. How much does she make?"


@pytest.mark.parametrize(
    ("kind", "output", "extracted"),
    [
        ("Number", "Half of 36 is 18", None),
        ("Number", "The answer is 18. To check, 3", "18"),
        ("Number", " 18\n\nJanet also has 4", "18"),
        ("Number", " 9 * 2 = 18\n\nQuestion: Tom has 5", "18"),
        ("Option", "Let us look at each.\n\nA. Lyon is large.\nConsider the", None),
        ("Option", "It could be (A)", None),
        ("Option", " B", "B"),
        ("Option", "B. Paris\nThe capital has", "B"),
        ("Option", "So the answer is B. It has", "B"),
    ],
)
def test_a_reply_that_was_cut_off_counts_only_if_it_had_answered(kind, output, extracted):
    reference = Reference("18", ["Lyon", "Paris"], question=ASKED)
    assert scoring.scorer(kind).grade_cut_off(output, reference).extracted == extracted


@pytest.mark.parametrize("kind", ["Number", "Math", "ShortAnswer"])
@pytest.mark.parametrize(
    ("output", "extracted"),
    [
        ("Given: 16 eggs\nQuestion: how much does she make?\n\n9*2 = 18\n\nThe answer is 18.", "18"),
        (f"Let's go step by step.\n\nProblem: {ASKED}\n\nThe answer is 18.", "18"),
        (f"The answer is 18.\n\nQuestion: {ASKED}\nThe answer is 5.", "18"),
        (f"No idea.\n\nQuestion: {ASKED.replace('16', '12')}\nThe answer is 18.", None),
        ("No idea.\n\nQuestion: How much does Tom make?\nThe answer is 18.", None),
    ],
)
def test_a_restated_question_is_told_from_an_invented_one(kind, output, extracted):
    scorer = scoring.scorer(kind)
    assert scorer.grade(output, scorer.prepare(Reference("18", question=ASKED))).extracted == extracted


@pytest.mark.parametrize(
    ("output", "extracted"),
    [
        ("**Answer:** Janet makes **$18** per day from the 9 eggs.", "18"),
        ("In **Step 3** she gets 18", "18"),
        ("She sells **9 eggs**, so 9 * 2 = 18", "18"),
        ("#### 1 Eggs left\n16 - 7 = 9\nThe answer is 18.", "18"),
    ],
)
def test_markdown_does_not_mislead_the_number_scorer(output, extracted):
    assert scoring.grade("Number", output, "18").extracted == extracted


@pytest.mark.parametrize(
    ("output", "letter"),
    [
        ("**B. Paris**\n\nExplanation:\n- **A.** Lyon - this does not fit.", "B"),
        ("A. Lyon\n\nWhy not the others:\nB. Paris is too large.", "A"),
        ("B) Paris. Lyon (A) is smaller.", "B"),
        ("A. Lyon\nThis is a large city.\nB. Paris\nThis is larger.", None),
        ("B. Paris\nC. Nice", None),
    ],
)
def test_a_choice_may_come_before_its_explanation(output, letter):
    assert scoring.grade("Option", output, "B", ["Lyon", "Paris", "Nice"]).extracted == letter


def test_exact_warns_when_many_wrong_answers_hold_the_right_one():
    scorer = scoring.scorer("Exact")
    for output in ["Paris", "Lyon"] * 5:
        scorer.grade(output, Reference("Paris"))
    assert scorer.warnings() == []
    for output in ("It is Paris.", "paris"):
        scorer.grade(output, Reference("Paris"))
    assert scorer.warnings()[0].startswith("2 of 12 answers hold the right one")
