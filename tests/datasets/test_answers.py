"""What the answers of a file with no settings are taken for."""

import pytest

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_task.datasets import Definition, load_dataset
from support.row_files import WRITERS


@pytest.fixture
def loaded(tmp_path):
    def loaded(*cells, column="answer", question="Which city?", ending=".csv", **fields):
        rows = [{"question": f"{question} ({n})", column: cell} for n, cell in enumerate(cells, 100)]
        (tmp_path / f"quiz{ending}").write_bytes(WRITERS[ending](rows))
        dataset = Dataset.model_validate({"name": "quiz", "path": f"quiz{ending}"} | fields)
        return load_dataset(Definition(dataset), tmp_path, 0)

    return loaded


def answers(found):
    return [(row.gold, *row.also_right) for row in found.examples]


@pytest.mark.parametrize("ending", [".csv", ".tsv", ".xlsx"])
@pytest.mark.parametrize("column", ["answers", "answer", "Expected Answer"])
@pytest.mark.parametrize(
    "cell",
    [
        '["Oslo", "Christiania"]',
        "['Oslo', 'Christiania']",
        "['Oslo' 'Christiania']",
        "array(['Oslo', 'Christiania'], dtype=object)",
        "[np.str_('Oslo'), np.str_('Christiania')]",
    ],
)
def test_a_list_of_texts_is_several_right_answers(loaded, ending, column, cell):
    found = loaded(cell, "['Vienna']", "Rome", "[1969]", column=column, ending=ending)
    assert answers(found) == [("Oslo", "Christiania"), ("Vienna",), ("Rome",), ("1969",)]
    assert any("several right answers" in note for note in found.notes) == (column != "answers")


@pytest.mark.parametrize(
    "question", ["Sort: pear fig", "What does s.split() return?", "Name two fruits", "Of fig, oak and pear?"]
)
def test_a_list_that_the_question_may_ask_for_is_refused_with_remedies_that_work(loaded, question):
    cell = "['fig', 'pear']"
    with pytest.raises(InvalidInputError, match=r"line 2: answer: .* or one that is a list"):
        loaded(cell, question=question)
    assert answers(loaded(cell, question=question, column="answers")) == [("fig", "pear")]
    assert answers(loaded(cell, question=question, answer="{{ answer | string }}")) == [(cell,)]


@pytest.mark.parametrize("cell", ["[“a”, “b”]", "['a' 'b' ... 'y' 'z']"])
def test_a_list_that_cannot_be_read_is_not_compared_as_it_stands(loaded, cell):
    with pytest.raises(InvalidInputError, match="may be several right answers"):
        loaded(cell)


@pytest.mark.parametrize("cell", ["[1, 2]", "[1 2]"])
def test_a_list_of_numbers_is_several_answers_only_where_the_file_shows_it(loaded, cell):
    assert answers(loaded(cell)) == [(cell,)]
    assert answers(loaded(cell, "[3]", column="answers")) == [("1", "2"), ("3",)]
    with pytest.raises(InvalidInputError, match="or one that is a list"):
        loaded(cell, "[3, 4]", column="answers")
    assert answers(loaded(cell, column="answers", answer="{{ answers }}")) == [("1", "2")]


def test_an_example_shows_the_first_of_its_answers(loaded):
    found = loaded("['Oslo', 'Christiania']", "['Wien', 'Vienna']", fewShot={"count": 1}, limit=1)
    assert found.examples[0].shots[0].answer == "Wien"


@pytest.mark.parametrize(
    "cell", [r'["\frac{1}{2}", "0.5"]', r"['\frac{1}{2}', '0.5']", r'["\\frac{1}{2}", "0.5"]']
)
def test_latex_in_a_list_keeps_its_backslashes(loaded, cell):
    found = loaded(cell, "3")
    assert (found.dataset.scorer.type, answers(found)[0]) == ("Math", (r"\frac{1}{2}", "0.5"))


@pytest.mark.parametrize(
    ("cells", "scorer"),
    [
        ([r"\frac{1}{2}", r"2\sqrt{2}", "x^2+1", r"\left(1,2\right)"], "Math"),
        (["1", "2", "3", r"\dfrac13"], "Math"),
        (["1", "2", "3", "3/4"], "Math"),
        (["1", "2", "east", "3,5", r"90^\circ"], "Math"),
        (["$12$", "$x$"], "Math"),
        (["x^2+1", "2x + 1", "(1, 2)", "7"], "Math"),
        (["√2", "2π"], "Math"),
        (["Half of it.\nSo $\\boxed{4}$."], "Math"),
        (["['4']", "['5']"], "Number"),
        (["4", "5", "['6', 'six']"], "ShortAnswer"),
        (["3/4", "6/8"], "ShortAnswer"),
        (["9/11", "3/4/2020"], "ShortAnswer"),
        (["Paris", "1/2"], "ShortAnswer"),
        (["$5", "$5 to $7"], "ShortAnswer"),
        ([r"C:\temp", r"\d+", r"\n"], "ShortAnswer"),
        (["c++", "a+", "2-1", "n/a"], "ShortAnswer"),
    ],
)
def test_mathematics_is_graded_by_value(loaded, cells, scorer):
    found = loaded(*cells)
    assert found.dataset.scorer.type == scorer
    assert not any("LaTeX" in note for note in found.notes)


def test_a_little_latex_among_words_is_warned_of(loaded):
    found = loaded("Paris", "Rome", r"\pi")
    assert found.dataset.scorer.type == "ShortAnswer"
    assert "set scorer.type to Math" in found.notes[0]


def test_the_scorer_does_not_change_what_is_asked(loaded):
    def asked(**fields):
        found = loaded(r"$\frac{1}{2}$", r"\boxed{3}", "4", fewShot={"count": 2}, **fields)
        return [(row.system, row.shots, row.prompt) for row in found.examples]

    assert asked() == asked(scorer={"type": "ShortAnswer"})
