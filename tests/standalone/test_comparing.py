"""What `evalfleet compare` must not make of shares and of rounding."""

from evalfleet.commands.compare.rows import Results, Row
from evalfleet.commands.compare.statistics import Sample, difference


def test_an_answer_that_is_partly_right_does_not_pass():
    row = Row(0, "0", None, "gold", "asked", "", {}, scores=[{"share": 2 / 3}, {"share": 0.9}, {"share": 1}])
    results = Results("m", "d", None, ["share", "pass@1"], [row])
    assert round(results.value(row, "pass@1"), 9) == round(1 / 3, 9)


def test_scores_that_differ_only_by_rounding_are_no_evidence():
    before, after = (Sample([score] * 20, [1] * 20) for score in (0.3 + 0.2 + 0.1, 0.1 + 0.2 + 0.3))
    assert before.values != after.values
    assert difference(before, after, repeated=True).p == 1
