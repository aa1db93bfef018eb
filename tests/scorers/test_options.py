import re

import pytest

from evalfleet_task.scorers import Grade
from support.scoring import grade
from support.shared import read_jsonl, shared_file

CITIES = ("London", "Paris", "Rome", "Oslo")
TEN = tuple(f"city {number}" for number in range(10))


def read(output, choices=CITIES):
    return grade("Option", output, "A", choices).extracted


@pytest.mark.parametrize(
    "output",
    [
        "B",
        " b\n",
        "(B)",
        "**B.**",
        "Ｂ",
        "B. Paris",
        "B) Paris, not London",
        "B Paris",
        "B, because A is in England.",
        "B because it lies on the Seine",
        "B\n\nA. London is in England.\nC. Rome is in Italy.",
        "Paris",
        " paris.",
        "Paris (B)",
        "The answer is Paris.",
        "Answer: B",
        "ANSWER: b",
        "**Answer:** B",
        "The answer is (B).",
        "The answer is B because A is in England.",
        "The answer is B, and I am sure.",
        "The answer is B. A capital is a seat of government.",
        "The correct answer is:\n\n**B. Paris**",
        "The correct option is option B",
        "The answer is A. Wait, no: the answer is B.",
        "A city on the Seine is needed, so B.",
        "A. London\nB. Paris\nC. Rome\nD. Oslo\n\nAnswer: B",
        "Option A lies in England and option C in Italy.\n\nB",
        "A is wrong. B is correct.",
        "I think it's B.",
        "I would choose B over C.",
        "It is not A. It is B.",
        "Option B",
        "A: B",
        "The capital of France is B. Paris.",
        "The answer is B. If the answer is A, the map is wrong.",
        r"\boxed{B}",
        r"$\boxed{\text{(B)}}$",
        r"\boxed{Paris}",
        "<answer>B</answer>",
        '{"answer": "B"}',
        " B\n\nQuestion: And Italy's?\nA. Rome\nB. Oslo\nAnswer: A",
        "答案：B",
        "答案是B。",
        "【答案】B",
        "正确答案为（Ｂ）",
        "故选B",
        "不选A，应选B。",
        "A有误，只有选项B对",
        "A项错误，B项正确，C项错误。",
        "我认为是B",
        "B。巴黎",
        "B、巴黎",
    ],
)
def test_the_picked_letter_is_read(output):
    assert read(output) == "B"


@pytest.mark.parametrize(
    "output",
    [
        "",
        "A city in France.",
        "I do not know.",
        "I'm not sure.",
        "The answer is a city.",
        "The answer is A city in France.",
        "Answer: I cannot tell.",
        "A or B",
        "A, B",
        "AB",
        "A\nB\nC\nD",
        "The answer is A or B.",
        "The answer is (A) and (C).",
        "Either A or B is correct.",
        "A is correct. B is correct too.",
        "The answer is not B.",
        "It isn't (B).",
        "B is wrong.",
        "Let me check whether B is correct",
        "A. London\nB. Paris\nC. Rome\nD. Oslo",
        "A. London B. Paris C. Rome D. Oslo",
        "Let us look at option A first",
        "A. Paris",
        "E",
        "The answer is E.",
        "Paris or Rome",
        "It is rich in vitamin C.",
        "Washington, D.C.",
        "The answer is D.C.",
        "It is 20 °C.",
        "Answer: C++",
        "答案是A或B",
        "答案：A、C",
        "答案不是A",
        "A有误",
        "A对应的是英国",
    ],
)
def test_what_picks_no_one_choice_is_unread(output):
    assert read(output) is None


@pytest.mark.parametrize(
    ("output", "choices", "letter"),
    [
        ("A有误，只有选项C对", CITIES, "C"),
        ("The answer is A because of the Thames.", CITIES, "A"),
        ("Answer: A London", CITIES, "A"),
        ("The answer is E.", TEN[:5], "E"),
        ("I", TEN, "I"),
        ("The answer is I.", TEN, "I"),
        ("Answer: I think it is C.", TEN, "C"),
        ("I don't know.", TEN, None),
        ("Answer: I'm unsure", TEN, None),
        ("The answer is AB.", tuple(map(str, range(30))), "AB"),
        ("Vitamin C", ("Vitamin C", "Vitamin A", "Iron"), "A"),
        ("The answer is Vitamin A.", ("Vitamin C", "Vitamin A", "Iron"), "B"),
        ("The answer is A and B.", ("Iron", "Zinc", "A and B"), "C"),
        ("C. elegans", ("C. elegans", "Yeast", "Mouse"), "A"),
        ("A dog", ("A cat", "A dog"), "B"),
        ("a", ("an", "a", "the"), "B"),
        ("O", ("H", "O", "N"), "B"),
        ("CO", ("Co", "CO"), "B"),
        (".5", ("5", ".5"), "B"),
        ("-5", ("5", "-5"), "B"),
        ("same", ("same", "same", "other"), None),
    ],
)
def test_the_rows_own_choices_decide_what_is_a_letter(output, choices, letter):
    assert read(output, choices) == letter


def test_only_the_right_letter_scores():
    assert grade("Option", "B", "B", CITIES) == Grade("B", {"accuracy": 1})
    assert grade("Option", "C", "B", CITIES) == Grade("C", {"accuracy": 0})


@pytest.mark.parametrize(("style", "correct"), [("cot", 218), ("direct", 159)])
def test_the_published_accuracy_on_bbh_dates_is_reproduced(style, correct):
    rows = read_jsonl(shared_file(f"data/bbh/code-davinci-002/date_understanding.{style}.jsonl"))
    picks = [read(row["prediction"], re.findall(r"^\([A-F]\) (.+)", row["input"], re.M)) for row in rows]
    assert sum(f"({pick})" == row["target"] for pick, row in zip(picks, rows, strict=True)) == correct


def test_an_invented_question_without_a_heading_is_ignored():
    assert read(" C\n\nWhich is a river?\nA. Alps\nB. Nile\nC. Oslo\nD. Peru\nAnswer: B") == "C"
