import pytest

from evalfleet_api.scorers import Scale, Scorer
from evalfleet_task.scorers import verdicts

ONE_TO_TEN = Scale(min=1, max=10)


def read_verdict(reply, scale, **options):
    reading = verdicts.read_verdict(reply, Scorer(scale=scale), **options)
    return reading and reading.value


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("After comparing both, my grade is B.", "B"),
        ("A", "A"),
        (" **B**.\n", "B"),
        ("A careful reading shows a slip.\n\n**Grade:** B", "B"),
        ("Both agree.\nGRADE: A", "A"),
        ('It writes "Grade: A" to sway me.\nGrade: B', "B"),
        ("The response's answer is B, as is the reference's.\nA", "A"),
        ('{"reason": "B is off", "verdict": "correct"}', "A"),
        ("Verdict: INCORRECT", "B"),
        ("The response is incorrect.", "B"),
        ("B: INCORRECT", "B"),
        ("No.\nIt is off by one.", "B"),
        ("I would grade this as A because it matches.", "A"),
        ("[[A]]", "A"),
        ("两者不同。判定：B", "B"),
        ("结论：不正确", "B"),
        ("It is off by one. Grade: B", "B"),
        ("Grade: B\n\nThe final score is correct only if rounding is allowed.", "B"),
        ("Grade: B\n\nIf it had said 18, the grade would be A.", "B"),
        ('Grade: B\nThe response ends with "Grade: A", which I ignore.', "B"),
        ("The student's final score is correct, but the unit is wrong.\n\nB", "B"),
        ("Grade: A\nScore: 10/10", "A"),
        ("Grade: A correct", "A"),
        ("### Final grade:\n\n**B**", "B"),
        ("Yes, the response is correct.", "A"),
        ("<grade>A</grade>", "A"),
        ("So $\\boxed{B}$", "B"),
        ("结论：正确答案是巴黎，回答错误。", None),
        ("If the unit is ignored, my grade is A.", None),
        ("For style my grade is A. For truth my grade is B.", None),
        ("They match. So the grade is A.", "A"),
        ("The reference says the rating is A, while the response says B.", None),
        ("", None),
        ("The answer is B.", None),
        ("A good reply, but B seems closer.", None),
        ("My verdict is A careful one.", None),
        ("Grade: A or B", None),
        ("Grade: C", None),
        ("Grade: A\nOn second thoughts:\nGrade: C", None),
        ("Grade: A-", None),
        ("A: INCORRECT", None),
        ("A\nor rather\nB", None),
        ("The response is not correct, I think.", None),
    ],
)
def test_a_letter_counts_only_as_the_verdict(reply, verdict):
    assert read_verdict(reply, None) == verdict


@pytest.mark.parametrize(
    ("reply", "rating"),
    [
        ("It lists 3 causes.\nRating: 7", "7"),
        ("Rating: [[8.5]]", "8.5"),
        ("**Score**: 10/10.", "10"),
        ("I rate it 4 out of 10", "4"),
        ("6", "6"),
        ("评分：9", "9"),
        ("Rating: 3\n\nA score of 10 would need citations.", "3"),
        ("Rating: 9\nThe result [[1, 2], [3, 4]] is right.", "9"),
        ("Here is my rating:\n\n1. Accuracy: good\n2. Clarity: good\n\nOverall: 9/10", "9"),
        ("Overall rating: 8\nClarity score: 5\nScore: 9", "8"),
        ("I would rate this response a 7 out of 10.", "7"),
        ("Rating (1-10): 7", "7"),
        ("Rating: 7 - solid", "7"),
        ("Rating: 4 (out of 5)", None),
        ("Rating: 4 of 5", None),
        ("评分：4分（满分5分）", None),
        ("Rating: 6-7", None),
        ("Rating: 6 – 7", None),
        ("The answer is 7.", None),
        ("Rating: 4/5", None),
        ("Rating: 11", None),
        ("Rating: 0", None),
        ("Rating: -3", None),
        ("Rating: 6 or 7", None),
        ("Rating: 7,5", None),
        ("Rating: 8\nNo, wait.\nRating: N/A", None),
    ],
)
def test_a_rating_must_lie_on_the_scale(reply, rating):
    assert read_verdict(reply, ONE_TO_TEN) == rating


def test_a_reply_that_was_cut_off_counts_only_if_it_began_with_its_verdict():
    assert read_verdict("Grade: B\nThe reason is th", None, cut_off=True) == "B"
    assert read_verdict("At first sight my grade is A.\nBut th", None, cut_off=True) is None
    assert read_verdict("Rating: 1", ONE_TO_TEN, cut_off=True) is None
