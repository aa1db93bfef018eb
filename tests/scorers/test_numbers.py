import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalfleet_task.scorers import Grade, Reference
from evalfleet_task.scorers.numbers import read_gold
from support.scoring import scorer
from support.shared import read_jsonl, shared_file


def grade(output, gold="0"):
    return scorer("Number").grade(output, Reference(gold))


@pytest.mark.parametrize(
    ("output", "extracted"),
    [
        ("She pays $29.00.", "29"),
        ("1,234,567.50 in all", "1234567.5"),
        ("1,00,000 rupees", "100000"),
        ("Rs.500", "500"),
        ("1\u202f000 m", "1000"),
        ("12 000", "12000"),
        (r"\boxed{1{,}000}", "1000"),
        (r"\boxed{\$10,\!000}", "10000"),
        ("007", "7"),
        ("about .5", "0.5"),
        ("1.5e3", "1500"),
        ("2.5E-2", "0.025"),
        (r"3 \times 10^{4}", "30000"),
        ("3 × 10⁻²", "0.03"),
        ("$1.8 million", "1800000"),
        ("一共３万", "30000"),
        ("12345678901234567891", "12345678901234567891"),
        ("12.5 percent", "12.5%"),
        (r"\boxed{25\%}", "25%"),
        ("3/4 of a cup", "0.75"),
        ("2/6", "1/3"),
        ("2 1/2 hours", "2.5"),
        ("1½", "1.5"),
        (r"\boxed{-\dfrac{1}{4}}", "-0.25"),
        (r"\boxed{\frac12}", "0.5"),
        ("24 cm^2", "24"),
        (r"\boxed{24 \text{ cm}^2}", "24"),
        (r"\boxed{90^\circ}", "90"),
        ("24 m² of CO2", "24"),
        ("5kg", "5"),
        ("eighteen", "18"),
        ("2 + 4, so the answer is five.", "5"),
        ("There are two hundred and forty-one eggs.", "241"),
        ("答：一共有三十五只羊。", "35"),
        ("3万5千", "35000"),
        ("$2.5M", "2500000"),
        ("5M", "5"),
        ("3千米", "3"),
        ("3 dozen", "36"),
        ("Jibu ni shilingi elfu 5", "5000"),
        ("3x4=12", "12"),
    ],
)
def test_a_value_is_read_however_it_is_written(output, extracted):
    assert grade(output).extracted == extracted


@pytest.mark.parametrize(
    ("output", "extracted"),
    [
        ("-7", "-7"),
        ("It is −7.", "-7"),
        ("It is –7.", "-7"),
        ("-$7", "-7"),
        ("$-7", "-7"),
        ("3 - 10 = -7", "-7"),
        ("x=-7", "-7"),
        (r"\boxed{- 7}", "-7"),
        ("negative 7", "-7"),
        ("结果是-7", "-7"),
        ("-0", "0"),
        ("10-3=7", "7"),
        ("Of pages 3–9, he read 7.", "7"),
        ("a size-7 shoe", "7"),
        ("the total—7", "7"),
        ("Left:\n- 7 apples", "7"),
    ],
)
def test_a_dash_is_a_minus_only_as_a_sign(output, extracted):
    assert grade(output).extracted == extracted


@pytest.mark.parametrize(
    "output",
    [
        "9 * 2 = 18\n#### 18",
        "#### 18\nThat took 3 steps.",
        r"So \boxed{18}, as 9 times 2 shows.",
        r"\boxed{x = 18} for 2 reasons",
        r"\boxed{\text{18 eggs}} in 2 days",
        r"\boxed{5}. No, wait: the answer is 18.",
        "<answer>18</answer> 2",
        "The answer is 18 eggs in 2 days.",
        "The answer is **$18**, which is 2 more.",
        "The answer is 18, 2 more than before.",
        "The answer is 16 + 2 = 18. That took 3 steps.",
        "The answer is 18. So the answer is correct for all 3.",
        "The answer is 18. If the answer is 20, a step was missed.",
        "\\boxed{18}. Let us check our answer: 18 / 2 = 9.",
        "The answer is 18 (9 x 2 = 18).",
        "The answer is 18 - 2 more than Tom has. No, the answer is 18.",
        "The final answer is:\n\n$$18$$\n\nChecked in 2 ways.",
        "**Final Answer**\n18\n\nChecked in 2 ways.",
        "Answer: 18\nExplanation: 9 times 2",
        "Answer: 18 (9 eggs at $2)",
        "9 * 2\n**Answer:** She makes $18 a day.\n\nChecked in 2 ways.",
        '{"answer": 18, "confidence": 0.9}',
        "答案是18，用了3步。",
        # These only look like markers.
        "Answer: 16 - 7 = 9 eggs are left.\nThey bring $18.",
        "Answer: She has 9 eggs.\nThey bring $18.",
        "#### 1. Count the eggs\nThere are 9.\n#### 2. Sell them\nThey bring $18.",
        "Answer: She has 9 eggs.\n\nThey bring $18.",
        "#### Step 1\nThey bring $18.",
        "The answer is:\n1. Count 9 eggs.\n2. They bring $18.",
        r"I will put it in \boxed{}. They bring $18.",
        "The answer is found in 2 steps.\nThey bring $18.",
    ],
)
def test_a_marked_answer_comes_before_the_last_number(output):
    assert grade(output, "18") == Grade("18", {"accuracy": 1})


@pytest.mark.parametrize(
    ("output", "extracted"),
    [
        ("#### 18\n\nQuestion: What is 2 + 3?\nAnswer: 2 + 3 = 5\n#### 5", "18"),
        ("#### 18\n\nTom has 2 and gets 3.\n#### 5", "18"),
        (" 18\n\nQ: What is 2 + 3?\nA: The answer is 5.", "18"),
        ("18\r\nProblem 2: What is 2 + 3?\r\n\\boxed{5}", "18"),
        ("The answer is 18.\n\n**Question:** 2 + 3?\nThe answer is 5.", "18"),
        ("答案是18。\n问题：2+3？\n答案是5。", "18"),
        ("I cannot say.\n\nQuestion: What is 2 + 3?\n#### 5", None),
        ("\n\nQuestion: What is 2 + 3?\n#### 5", None),
        ("Question: What is 9 * 2?\nAnswer: 18\n\nQuestion: 2 + 3?\nAnswer: 5", "18"),
        ("Let us take 2 steps.\n\n**Problem:** What is 9 * 2?\n\nIt is 18.", "18"),
    ],
)
def test_invented_questions_are_ignored_but_a_repeated_one_is_not(output, extracted):
    assert grade(output).extracted == extracted


@pytest.mark.parametrize(
    "output",
    [
        "",
        "I do not know.",
        "Let me see this one.",
        "The answer is two thirds.",
        "pages 3-7",
        "pages 3–7",
        "pages 3 - 7",
        "$3-$7",
        "The answer is not 5.",
        "3 or 4",
        "The answer is 3 or 4.",
        "The answer is 3-5.",
        "The answer is 3, 4, 5.",
        "The answer is 3 + 4.",
        "The answer is between 3 and 5.",
        "1,5",
        "0,125",
        "1.234,56",
        "at 3:30",
        "12/25/2024",
        "1/0",
        "2^10",
        "√2",
        "3万5",
        "1e999999999",
        r"7, so \boxed{x + 1}",
        r"7, so \boxed{2x}",
        r"7, so \boxed{3R^2}",
        r"7, so \boxed{5x - y = 0}",
        r"7, so \boxed{2\pi}",
        r"7, so \boxed{\frac{\sqrt{3}}{2}}",
        r"7, so \boxed{(1, 2)}",
        r"7, so \boxed{12",
        "3" * 5000,
    ],
    ids=lambda output: output[:40],
)
def test_what_is_not_one_number_is_unread(output):
    assert grade(output) == Grade(None, {"accuracy": 0})


@pytest.mark.parametrize(
    ("output", "gold", "accuracy"),
    [
        ("She pays $29.00.", "29", 1),
        ("37", "7", 0),
        ("7", "-7", 0),
        ("-7", "7", 0),
        ("1/2", "0.5", 1),
        ("0.333", "1/3", 0),
        ("50%", "50", 1),
        ("50%", "0.5", 1),
        ("0.5", "50%", 1),
        ("0.5%", "50%", 0),
        ("0.5", "50", 0),
        ("5 million", "5", 0),
        ("9007199254740993", "9007199254740992", 0),
        ("1000", "500 * 2 = <<500*2=1000>>1000\n#### 1,000", 1),
    ],
)
def test_values_are_compared_exactly(output, gold, accuracy):
    assert grade(output, gold).scores == {"accuracy": accuracy}


@pytest.mark.parametrize(
    "gold", ["many", "3-5", "3, 4", "3 to 5", "2024-01-05", "1,5", "3 + 4", "(12)", "#DIV/0!"]
)
def test_a_list_a_range_or_a_date_is_no_right_answer(gold):
    assert read_gold(gold) is None


PIECES = [
    *"0179.,:/-−%$ \n{}=^ex½٣²",
    "000",
    "1e300",
    "1e-300",
    "####",
    r"\boxed{",
    r"\frac",
    "answer is ",
    "万",
]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_whatever_is_read_is_read_again_as_the_same_value(output):
    extracted = grade(output).extracted
    assert extracted is None or grade(output, extracted).scores == {"accuracy": 1}


def test_the_published_accuracy_on_bbh_arithmetic_is_reproduced():
    rows = read_jsonl(shared_file("data/bbh/code-davinci-002/multistep_arithmetic_two.cot.jsonl"))
    assert sum(grade(row["prediction"], row["target"]).scores["accuracy"] for row in rows) == 119


@pytest.mark.parametrize(
    ("output", "extracted"),
    [
        ("A: 12 apples\nB: 6 apples\nTotal: 18", "18"),
        ("A: 12\nB: 6\nAnswer: 18\nChecked 2 times.", "18"),
        (" 18\n\nTom has 3 pens and buys 4. How many has he?\nAnswer: 7", "18"),
        (" $18.\n\nWhat is 3 + 4? Think.\nAnswer: 7\n\nWhat is 1 + 1?\nAnswer: 2", "18"),
        ("Sure!\n\nHow many are left? 20 - 2.\nAnswer: 18", "18"),
        ("12\n\nWait, I forgot the other 6.\nAnswer: 18", "18"),
    ],
)
def test_labels_of_others_and_unlabelled_invented_questions_do_not_mislead(output, extracted):
    assert grade(output).extracted == extracted


@given(st.text("0123456789", min_size=1, max_size=40))
def test_bare_digits_are_the_same_right_answer_as_in_a_sentence(digits):
    assert read_gold(digits) == read_gold(f"It is {digits}")
