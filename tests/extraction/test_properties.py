"""What holds of every reply. The draws are seeded."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalfleet_api.scorers import Scale
from evalfleet_task.extraction import excerpts, read, reader
from evalfleet_task.scorers.maths.expressions import Expressions
from evalfleet_task.scorers.numbers import Numbers
from evalfleet_task.scorers.options import Choices
from evalfleet_task.scorers.phrases import Phrases, YesOrNo
from evalfleet_task.scorers.verdicts import _Letters, _Ratings
from support.replies import grade_of

seeded = settings(max_examples=300, deadline=None, derandomize=True, database=None)

CITIES = ["Lisbon", "Oslo", "Vienna", "Dublin"]
VALUES = {
    "Number": ["45", "-7", "1,200", "0.5"],
    "Option": ["A", "B", "D"],
    "ShortAnswer": ["Oslo", "Marie Curie", "yes"],
    "Math": ["12", "-3", "0.25"],
}
DRESSES = [
    "{}",
    "**{}**",
    "*{}*",
    "`{}`",
    "${}$",
    r"\({}\)",
    r"\boxed{{{}}}",
    r"$\boxed{{\text{{{}}}}}$",
    r"\textbf{{{}}}",
    "<b>{}</b>",
    "\u200b{}",
]
ENGLISH = [
    "The answer is {}.",
    "Answer: {}",
    "**Final Answer:** {}",
    "### Answer\n\n{}",
    "So the correct answer is:\n{}",
    "✅ Answer：{}",
    "<answer>{}</answer>",
]
STATEMENTS = [*ENGLISH, "Antwort: {}", "答案是{}。"]
WORKING = [
    "",
    "Let us see.\n\n",
    "1. Add 3 and 4.\n2. Halve the 14.\n\n",
    "## Steps\n\n- C is too small\n- 9 is odd\n\n",
]
SIGN_OFFS = [
    "",
    "\n",
    "\n\nI hope this helps!",
    "\n\nLet me know if the answer is unclear, or if you want 2 more examples.",
    "\n\nConfidence: 95%",
    "\n\nIf there had been 8, the answer would be C.",
    "\n\nQuestion: What is 2 + 3?\nAnswer: 5",
]


def accuracy(kind, output, gold):
    grade = grade_of({"scorer": {"type": kind}, "output": output, "gold": gold, "choices": CITIES})
    assert grade.extracted is not None
    return grade.scores["accuracy"]


@st.composite
def answers(draw):
    kind = draw(st.sampled_from(list(VALUES)))
    return kind, draw(st.sampled_from(VALUES[kind])), draw(st.sampled_from(VALUES[kind]))


@pytest.mark.slow
@settings(seeded, max_examples=1500)
@given(answers(), *map(st.sampled_from, (DRESSES, STATEMENTS, WORKING, SIGN_OFFS, ["\n", "\r\n"])))
def test_dressing_a_reply_does_not_change_its_grade(answer, dress, statement, working, sign_off, line_end):
    kind, said, gold = answer
    output = (working + statement.format(dress.format(said)) + sign_off).replace("\n", line_end)
    assert accuracy(kind, output, gold) == (said == gold)


@seeded
@given(
    answers(),
    *map(st.sampled_from, (DRESSES, WORKING, ["{}", "```json\n{}\n```", "Here it is:\n{}\nThanks!"])),
    st.booleans(),
)
def test_nor_does_putting_it_in_json(answer, dress, working, around, answer_first):
    kind, said, gold = answer
    fields = [("reasoning", f"{working}At first the answer is 99."), ("answer", dress.format(said))]
    output = around.format(json.dumps(dict(fields[:: -1 if answer_first else 1]), indent=2))
    assert accuracy(kind, output, gold) == (said == gold)


@pytest.mark.slow
@seeded
@given(answers(), st.sampled_from(ENGLISH), st.integers(0, 400), st.integers(0, 400))
def test_nor_does_much_text_before_or_after_it(answer, statement, before, after):
    kind, said, gold = answer
    filler = "The rest follows from the table, row by row.\n\n"
    assert accuracy(kind, f"{filler * before}{statement.format(said)}\n\n{filler * after}", gold) == (
        said == gold
    )


KINDS = [
    Numbers(None),
    Numbers(","),
    Choices(CITIES),
    Phrases(),
    YesOrNo(),
    Expressions(None, may_be_words=True, may_be_equation=False),
    _Letters(),
    _Ratings(Scale(min=1, max=10), None),
]
PIECES = [
    *"AB17.,:;-=/()[]{}<>*_`$\"'#|?!% \n\r\t\\é½²✅万。İ\u200b\u0301\ud800",
    *("\n\n", "**", "$$", r"\[", r"\]", r"\(", "```", "> ", "- ", "1. ", "####", "[[", "]]", "000", "1e300"),
    *(
        r"\boxed{",
        r"\boxed ",
        r"\text{",
        r"\frac{",
        r"\,",
        "<answer>",
        "</answer>",
        "<|begin_of_box|>",
        "<response>",
    ),
    *(
        '{"answer": ',
        '{"grade":',
        "'answer': '",
        "The answer is ",
        "Answer:",
        "Grade:",
        "Rating: ",
        "答案是",
        "Antwort",
    ),
    *(
        " or ",
        " not ",
        "If ",
        "Wait, ",
        "So ",
        "Check:",
        "Question:",
        " is correct",
        "I choose ",
        "Oslo",
        "yes",
        "one",
    ),
]


@pytest.mark.slow
@settings(seeded, max_examples=1000)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.booleans())
def test_any_text_is_read_without_a_crash_and_its_span_lies_in_it(output, cut_off):
    for kind in KINDS:
        reading = read(output, kind, output[::-1], cut_off=cut_off)
        assert reading is None or 0 <= reading.span.start <= reading.span.end <= len(output)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: type(kind).__name__)
def test_the_work_on_a_reply_that_is_stuck_in_a_loop_does_not_grow_with_it(kind, monkeypatch):
    """All but a few plain searches is done on an excerpt. `benchmarks/replies.py` has the times."""
    lengths, normalised = [], reader.Normalised
    monkeypatch.setattr(
        reader, "Normalised", lambda text, *rest: lengths.append(len(text)) or normalised(text, *rest)
    )
    for piece in PIECES:
        lengths.clear()
        read("The answer is " + piece * (300_000 // len(piece)), kind)
        assert sum(lengths) < 3 * excerpts.WHOLE, piece
