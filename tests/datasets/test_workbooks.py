import io
import zipfile
from datetime import date, datetime, time, timedelta

import pytest

from evalfleet_task.datasets.formats.number_formats import shown
from evalfleet_task.templating.rows import CellError
from support.row_files import saved, workbook

SHEET = "xl/worksheets/sheet1.xml"
MOMENT = datetime.fromisoformat("2024-01-02 15:04:05")


@pytest.fixture
def pairs(load):
    def pairs(book, **fields):
        examples = load(book if isinstance(book, bytes) else saved(book), path="quiz.xlsx", **fields)
        return [(example.prompt, example.gold) for example in examples]

    return pairs


@pytest.fixture
def refused(refusal):
    return lambda book, **fields: refusal(
        book if isinstance(book, bytes) else saved(book), path="quiz.xlsx", **fields
    )


def edited(book, *changes):
    """With what openpyxl does not write. A change is a part's name, an old text and a new one."""
    with zipfile.ZipFile(io.BytesIO(saved(book))) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for name, old, new in changes:
        parts[name] = parts[name].replace("<v/>", "<v></v>").replace("<v />", "<v></v>")
        assert old in parts[name]
        parts[name] = parts[name].replace(old, new)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (7, "General", "7"),
        (1200.0, "General", "1200"),
        (0.1 + 0.2, "General", "0.3"),
        (-1e-7, "General", "-0.0000001"),
        (7, "@", "7"),
        (7, "000", "007"),
        (1.5, "0.00", "1.50"),
        (100.1 - 100, "0.00", "0.10"),
        (0.3 - 0.1 - 0.2, "0.00", "0.00"),
        (1 / 3, "# ?/?", "1/3"),
        (0.5, "#.0#", ".5"),
        (0.5, "0%", "50%"),
        (0.07, "0.0%", "7.0%"),
        (-1234567.5, "#,##0.00", "-1,234,567.50"),
        (-1200, '"$"#,##0_);[Red]\\("$"#,##0\\)', "($1,200)"),
        (12.5, "#,##0.00\\ [$€-407]", "12.50 €"),
        (0, '_(* #,##0_);_(* \\(#,##0\\);_(* "-"_);_(@_)', "-"),
        (3, '0" kg; net"', "3 kg; net"),
        (100000, "0.00E+00", "1.00E+05"),
        (6.022e23, "0.000E+00", "6.022E+23"),
        (0.75, "# ?/?", "3/4"),
        (2.5, "#\\ ?/4", "2 2/4"),
        (True, "General", "TRUE"),
        (date(2024, 1, 2), "mm-dd-yy", "2024-01-02"),
        (MOMENT, "m/d/yy h:mm", "2024-01-02 15:04:05"),
        (MOMENT, "dd\\.mm\\.yyyy;@", "02.01.2024"),
        (MOMENT, "[$-409]mmmm\\ d\\,\\ yyyy", "January 2, 2024"),
        (MOMENT, 'yyyy"年"m"月"d"日"', "2024年1月2日"),
        (MOMENT, "yyyy-mm-dd hh:mm:ss", "2024-01-02 15:04:05"),
        (time(15, 4), "h:mm AM/PM", "3:04 PM"),
        (time(0, 3, 4, 500_000), "mm:ss.0", "03:04.5"),
        (timedelta(hours=27, minutes=5), "[h]:mm:ss", "27:05:00"),
    ],
    ids=str,
)
def test_a_cell_gives_the_text_that_it_shows(pairs, value, number_format, text):
    book = workbook(["q", "a"], ["x", value])
    book.active["B2"].number_format = number_format
    assert pairs(book) == [("x", text)]


@pytest.mark.parametrize(
    ("value", "number_format"),
    [
        (1234567890123456789, "General"),
        (5551234, "000-0000"),
        (5000, "#,##0,"),
        (5, "[<10]0.0;0"),
        (5, ";;;"),
        (-5, "0;[Red]0"),
        (MOMENT, "[$-407]mmmm"),
        (time(3), "yyyy"),
    ],
)
def test_what_a_cell_shows_is_not_guessed(value, number_format):
    with pytest.raises(CellError, match="format the column as Text"):
        shown(value, number_format)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.125, "0.00", "0.13"),
        (-0.001, "0.00", "0.00"),
        (0.125, "0%", "13%"),
        (1234.5, "#,##0", "1,235"),
        (99999, "0.00E+00", "1.00E+05"),
        (0.3, "# ?/4", "1/4"),
    ],
)
@pytest.mark.parametrize("field", ["prompt", "answer"])
def test_a_format_that_rounds_is_refused_where_the_cell_is_used(
    pairs, refused, field, value, number_format, text
):
    book = workbook(["q", "a", "size"], ["x", 1, value])
    book.active["C2"].number_format = number_format
    assert pairs(book) == [("x", "1")]
    message = refused(book, **{field: "{{ size }}"})
    assert f"cell C2: it holds {value}, but its format rounds that to {text};" in message


def test_titles_empty_rows_and_a_margin_are_skipped(load):
    book = workbook(["Quiz"], ["By:", "Ada"], [], [None, " Q ", "A"], [None, "x", 1], [" "], [None, "y", 2])
    book.active.merge_cells("A1:C1")
    assert [(row.origin, row.prompt, row.gold) for row in load(saved(book), path="quiz.xlsx")] == [
        ("quiz.xlsx, sheet 'Sheet', row 5", "x", "1"),
        ("quiz.xlsx, sheet 'Sheet', row 7", "y", "2"),
    ]


def test_a_merged_cell_belongs_to_each_of_its_rows(pairs):
    book = workbook(["text", "q", "a"], ["T", "x", 1], [None, "y", 2], [], ["U", "z", 3], [None, "w", 4])
    book.active.merge_cells("A2:A4")
    assert pairs(book, prompt="{{ text }}{{ q }}") == [("Tx", "1"), ("Ty", "2"), ("Uz", "3"), ("w", "4")]


def test_a_heading_merged_across_the_table_is_no_question(refused):
    book = workbook(["q", "a"], ["Part one"], ["x", 1])
    book.active.merge_cells("A2:B2")
    assert "row 2: answer: the right answer is empty" in refused(book)


def test_rows_beyond_the_size_that_a_sheet_states_are_read(pairs):
    book = workbook(["q", "a"], ["x", 1], ["two_x000D_\nlines", 2])
    assert pairs(edited(book, (SHEET, 'ref="A1:B3"', 'ref="A1:B2"'))) == [("x", "1"), ("two\nlines", "2")]


def test_the_sheet_must_be_named_where_several_have_data(pairs, refused):
    book = workbook()
    other = book.create_sheet("Week 1")
    other.append(["q", "a"])
    other.append(["x", 1])
    book.create_sheet("Lists").append(["yes", "no"])
    assert "the sheets 'Week 1', 'Lists' all have data; name one in sheet" in refused(book)
    assert "sheet: there is no sheet 'Week 2'; use 'Sheet', 'Week 1'" in refused(book, sheet="Week 2")
    assert "the file has no rows" in refused(book, sheet="Sheet")
    assert pairs(book, sheet="week 1") == [("x", "1")]
    book["Lists"].sheet_state = "hidden"
    assert pairs(book) == [("x", "1")]


@pytest.mark.parametrize("position", [0, 1])
def test_a_sheet_of_notes_is_passed_over(pairs, refused, position):
    book = workbook(["q", "a"], ["x", 1])
    notes = book.create_sheet("Read me", position)
    notes.append(["Written for week 3"])
    assert pairs(book) == [("x", "1")]
    notes.append(["y", 2])
    assert "all have data; name one in sheet" in refused(book)


def test_the_examples_may_be_on_another_sheet(load, refusal):
    book = workbook(["q", "a"], ["x", 1])
    other = book.create_sheet("Solved")
    other.append(["q", "a"])
    other.append(["y", 2])
    fields = {"path": "quiz.xlsx", "sheet": "Sheet"}
    assert "name one in fewShot.sheet" in refusal(saved(book), **fields, fewShot={"path": "quiz.xlsx"})
    (example,) = load(None, **fields, fewShot={"path": "quiz.xlsx", "sheet": "Solved"})
    assert [(shot.prompt, shot.answer) for shot in example.shots] == [("y", "2")]


def test_a_formula_gives_its_stored_result_and_is_refused_without_one(pairs, refused):
    book = workbook(["q", "a"], ["x", "=1-1"])
    zero, calculated = (SHEET, "<v></v>", "<v>0</v>"), ("xl/workbook.xml", 'fullCalcOnLoad="1"', "")
    assert pairs(edited(book, zero, calculated)) == [("x", "0")]
    for content in (book, edited(book, zero)):
        assert "sheet 'Sheet', row 2: path: cell B2: its formula has no stored result" in refused(content)


def test_an_error_matters_only_in_a_column_that_is_used(pairs, refused):
    book = workbook(["q", "a", "note"], ["x", 1, "#N/A"])
    assert pairs(book) == [("x", "1")]
    assert "row 2: path: cell C2: it shows the error #N/A" in refused(book, answer="{{ note }}")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([], "the file has no rows"),
        ([["q", "a"], ["x", 1, "stray"]], "row 2: path: column C has no name in the header"),
        ([["q", "a", "a"], ["x", 1, 2]], "row 1: path: two columns are named 'a'"),
        ([["q", "a"], ["x", 1], ["q", "a"]], "row 3: path: the header appears again"),
    ],
)
def test_a_bad_sheet_is_refused(refused, lines, expected):
    assert expected in refused(workbook(*lines))


def test_a_damaged_or_inflating_workbook_is_refused(refused):
    book = workbook(["q", "a"], ["x", 1])
    entity = '<!DOCTYPE worksheet [<!ENTITY e "e">]><worksheet'
    broken = [edited(book, (SHEET, "</sheetData>", "")), edited(book, (SHEET, "<worksheet", entity))]
    for content in (b"q,a\nx,1\n", saved(book)[:-100], *broken):
        assert "it cannot be read as a workbook" in refused(content)
    bomb = edited(book, (SHEET, "<sheetData>", "<sheetData>" + " " * 2**24))
    assert "100 times its size; save it as CSV" in refused(bomb)


def test_a_narrower_table_is_no_sheet_of_notes(refused):
    book = workbook(["id", "q", "a"], [1, "x", 1])
    other = book.create_sheet("More")
    other.append(["Frage", "Antwort"])
    other.append(["y", 2])
    assert "all have data; name one in sheet" in refused(book)
