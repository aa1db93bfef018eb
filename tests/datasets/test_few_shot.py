from collections import Counter

import pytest

from evalfleet_task.datasets import Shot
from support.shared import write_jsonl

RANDOM = {"count": 3, "pick": "Random"}


def rows(count, prefix="q"):
    return [{"q": f"{prefix}{number}", "a": f"a{number}"} for number in range(count)]


def shots_by_question(examples):
    return {example.prompt: [shot.prompt for shot in example.shots] for example in examples}


def test_first_takes_the_first_other_rows(load):
    assert shots_by_question(load(rows(4), fewShot={"count": 2})) == {
        "q0": ["q1", "q2"],
        "q1": ["q0", "q2"],
        "q2": ["q0", "q1"],
        "q3": ["q0", "q1"],
    }


@pytest.mark.parametrize("pick", ["First", "Random"])
@pytest.mark.parametrize("path", [None, "quiz.jsonl", "copy.jsonl"])
def test_no_row_sees_its_own_question_or_a_duplicate(load, tmp_path, pick, path):
    content = [{"q": " Q0\n", "a": "a0"}, *rows(3)]
    write_jsonl(tmp_path / "copy.jsonl", content)
    for example in load(content, fewShot={"count": 2, "pick": pick, "path": path}):
        assert {example.gold, *(shot.answer for shot in example.shots)} == {"a0", "a1", "a2"}


@pytest.mark.parametrize("pick", ["First", "Random"])
def test_limit_changes_no_example(load, pick):
    few_shot = {"count": 3, "pick": pick}
    assert load(rows(30), fewShot=few_shot, limit=2) == load(rows(30), fewShot=few_shot)[:2]


def test_draws_follow_the_seed_and_not_the_order_of_rows(load):
    drawn = shots_by_question(load(rows(30), fewShot=RANDOM))
    assert shots_by_question(load(rows(30)[::-1], fewShot=RANDOM)) == drawn
    assert shots_by_question(load(rows(30), fewShot=RANDOM, seed=-1)) != drawn


def test_draws_never_change_as_stored_answers_depend_on_them(load):
    assert shots_by_question(load(rows(30), fewShot=RANDOM, seed=7, limit=2)) == {
        "q0": ["q7", "q6", "q28"],
        "q1": ["q23", "q11", "q27"],
    }


def test_every_example_is_drawn_about_as_often(load, tmp_path):
    write_jsonl(tmp_path / "train.jsonl", rows(10, "t"))
    examples = load(rows(2000), fewShot=RANDOM | {"path": "train.jsonl"})
    counts = Counter(shot for example in examples for shot in example.shots)
    assert len(counts) == 10
    assert all(520 < count < 680 for count in counts.values())
    assert len({id(shot) for example in examples for shot in example.shots}) == 10


@pytest.mark.parametrize(("path", "most"), [("train.jsonl", 1), (None, 20)])
def test_editing_a_row_changes_few_examples(load, tmp_path, path, most):
    write_jsonl(tmp_path / "train.jsonl", rows(20, "t"))
    content, few_shot = rows(200), RANDOM | {"path": path}
    before = load(content, fewShot=few_shot)
    content[5]["q"] = "edited"
    changed = [old for old, new in zip(before, load(content, fewShot=few_shot), strict=True) if old != new]
    assert before[5] in changed
    assert len(changed) <= most


@pytest.mark.parametrize(
    ("fields", "template", "answer"),
    [
        ({"choicesFrom": "options", "method": "LogLikelihood"}, None, "green"),
        ({"choicesFrom": "options"}, None, "B"),
        ({"choicesFrom": "options"}, "{{ why }} ({{ letters[a] }})", "Grass. (B)"),
        ({"scorer": {"type": "Number"}, "answer": "So:\n#### {{ a }}\n"}, None, "So:\n#### 1\n"),
    ],
)
def test_a_shot_shows_the_answer_that_the_model_should_give(load, tmp_path, fields, template, answer):
    row = {"options": ["red", "green"], "a": 1}
    write_jsonl(tmp_path / "train.jsonl", [row | {"q": "t", "why": "Grass."}])
    few_shot = {"count": 1, "path": "train.jsonl", "answer": template}
    rows = [row | {"q": "x", "topic": "y", "a": 0}]
    (example,) = load(rows, fewShot=few_shot, system="{{ topic }}", **fields)
    assert example.shots == (Shot("t", answer),)


@pytest.mark.parametrize(("label", "letter"), [("1", "A"), ("C", "C")])
def test_shots_are_labelled_as_the_dataset_is_where_that_fits(load, tmp_path, label, letter):
    write_jsonl(tmp_path / "train.jsonl", [{"q": "t", "options": ["1", "2", "0"], "a": label}])
    content = [{"q": "x", "options": ["7", "12"], "a": "12"}]
    (example,) = load(content, choicesFrom="options", fewShot={"count": 1, "path": "train.jsonl"})
    assert example.shots == (Shot("t", letter),)


def test_worked_examples_go_with_choices_that_are_bare_letters(load):
    example, _ = load(
        [{"q": "x", "a": "A", "why": "So A."}, {"q": "y", "a": "B", "why": "So B."}],
        choices=["A", "B"],
        fewShot={"count": 1, "answer": "{{ why }}"},
    )
    assert example.shots == (Shot("y", "So B."),)


def test_no_shots_need_no_file(load):
    assert load(rows(1), fewShot={"count": 0, "path": "absent.csv"})[0].shots == ()


@pytest.mark.parametrize(
    ("few_shot", "expected"),
    [
        (
            {"count": 3},
            "quiz.jsonl, line 1: fewShot.count: quiz.jsonl has 2 other question(s), too few for 3",
        ),
        ({"count": 3, "pick": "Random"}, "quiz.jsonl, line 1: fewShot.count: "),
        ({"count": 1, "path": "absent.csv"}, "absent.csv: fewShot.path: there is no file"),
        ({"count": 1, "path": "train.jsonl"}, "train.jsonl, line 1: answer: there is no column 'a'"),
        ({"count": 1, "answer": "{{ why }}"}, "quiz.jsonl, line 1: fewShot.answer: there is no column 'why'"),
    ],
)
def test_bad_shots_are_refused_with_their_own_file_and_field(refusal, tmp_path, few_shot, expected):
    write_jsonl(tmp_path / "train.jsonl", [{"q": "t"}])
    assert refusal(rows(3), fewShot=few_shot).startswith(expected)


TRANSCRIPT = "A notice\n-----\nDo this.\n\nQ: One?\nMore\nA: Think.\n\nSo 1.\n\nQ: Two?\nA: 2\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_text_file_gives_examples_and_an_instruction(load, tmp_path, line_end):
    (tmp_path / "shots.txt").write_bytes(TRANSCRIPT.replace("\n", line_end).encode())
    rows = [{"q": "Three?", "a": 3}, {"q": "Two?", "a": 2}]
    new, known = load(rows, prompt="Q: {{ q }}\nA: Think.", fewShot={"path": "shots.txt"})
    solved = [("Q: One?\nMore\nA:", "Think.\n\nSo 1."), ("Q: Two?\nA:", "2")]
    assert (new.system, [(shot.prompt, shot.answer) for shot in new.shots]) == ("Do this.", solved)
    assert known.shots == new.shots[:1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Question: One?\nAnswer: 1", "shots.txt: fewShot.path: there is no example"),
        (TRANSCRIPT + "\nQ: Four?\n", "shots.txt, line 14: fewShot.path: this question has no answer"),
    ],
)
def test_a_faulty_text_file_is_refused(refusal, tmp_path, text, expected):
    (tmp_path / "shots.txt").write_text(text)
    assert expected in refusal([{"q": "x", "a": 1}], fewShot={"path": "shots.txt"})


def test_a_cell_that_says_false_does_not_pass_for_true(load, refusal):
    text = "q,a,checked\none,1,FALSE\ntwo,2,TRUE\nthree,3,TRUE\n"
    assert "any text is true" in refusal(text, path="quiz.csv", fewShot={"count": 1, "where": "checked"})
    first, *_ = load(text, path="quiz.csv", fewShot={"count": 1, "where": 'checked == "TRUE"'})
    assert [shot.prompt for shot in first.shots] == ["two"]
