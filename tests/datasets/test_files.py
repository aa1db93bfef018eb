import os
from pathlib import Path

import pytest

from evalfleet_task.datasets import Example
from evalfleet_task.templating.rows import MAX_ROW_LENGTH

CSV = 'q,a\n"Café, or ""tea""?",007\n"two\nlines; here",1.50\n'
JSONL = '{"q": "Café, or \\"tea\\"?", "a": "007"}\n{"q": "two\\nlines; here", "a": 1.50}\n'
CLEAN = [('Café, or "tea"?', "007"), ("two\nlines; here", "1.50")]


def pairs(examples):
    return [(example.prompt, example.gold) for example in examples]


def test_an_example_knows_its_place(load):
    assert load('\n{"q": "x", "a": " y "}\n{"id": 7, "q": "z", "a": "w"}') == [
        Example(0, "0", "quiz.jsonl, line 2", None, (), "x", (), "y"),
        Example(1, "7", "quiz.jsonl, line 3", None, (), "z", (), "w"),
    ]


SAVED_AS = {
    "clean": lambda text: text,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": lambda text: text.rstrip("\n"),
    "empty lines": lambda text: f"\n \n{text}\n\n",
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(("path", "text"), [("quiz.CSV", CSV), ("quiz.jsonl", JSONL)], ids=["csv", "jsonl"])
def test_encodings_and_line_ends_change_nothing(load, path, text, save):
    assert pairs(load(save(text), path=path)) == CLEAN


TABLES = {
    "semicolons": 'q;a\n"Café, or ""tea""?";007\n"two\nlines; here";1.50\n',
    "tabs": 'q\ta\nCafé, or "tea"?\t007\n"two\nlines; here"\t1.50\n',
    "a title": "Quiz\n\n" + CSV,
    "titles with separators": "Quiz, week 3, final\nBy:,Ada\n,\n" + CSV,
    "a title that is a column's name": "Q\n" + CSV,
    "a separator hint": "sep=,\n" + CSV,
    "a padded header in capitals": CSV.replace("q,a", " Q , A "),
    "a space after each separator": 'q, a\n"Café, or ""tea""?", "007"\n"two\nlines; here", 1.50\n',
    "empty rows": CSV.replace("007\n", "007\n,\n \n") + ",\n",
    "a separator after each row": 'q,a,\n"Café, or ""tea""?",007,\n"two\nlines; here",1.50,\n',
    "a separator after the header": CSV.replace("q,a", "q,a,"),
    "an unnamed index": ',q,a\n0,"Café, or ""tea""?",007\n1,"two\nlines; here",1.50\n',
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_a_table_as_people_save_it_equals_the_clean_one(load, text):
    assert pairs(load(text, path="quiz.csv")) == CLEAN


def test_lines_are_counted_through_titles_and_cells(load):
    examples = load("Quiz\n\n" + CSV + "\nlast,1\n", path="quiz.csv")
    assert [example.origin for example in examples] == [f"quiz.csv, line {line}" for line in (4, 5, 8)]


def test_only_the_files_own_line_ends_are_converted(load):
    assert pairs(load('q,a\n"x\r\ny\u2028z", 1\n', path="quiz.csv")) == [("x\r\ny\u2028z", "1")]
    assert pairs(load('{"q": "x\\r\\ny\u2028z", "a": 1}\r\n')) == [("x\r\ny\u2028z", "1")]


def test_a_cells_own_spaces_are_kept(load):
    assert load("a,q\n1, x \n", path="quiz.csv")[0].prompt == " x "


def test_a_table_may_have_one_column(load):
    assert pairs(load("q\nx; y\nz\n", path="quiz.csv", answer="yes")) == [("x; y", "yes"), ("z", "yes")]


def test_a_cell_may_hold_a_long_context(load):
    text = "word " * 1_000_000
    assert load(f"q,a\n{text},1\n", path="quiz.csv", prompt="{{ q | trim }}?")[0].prompt == text.strip() + "?"


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        ("quiz.jsonl", None, "quiz.jsonl: path: there is no file at"),
        ("quiz.pdf", "x", "quiz.pdf: path: unknown format"),
        ("quiz.xls", "x", "quiz.xls: path: this kind of spreadsheet is not read; save it as .xlsx"),
        ("quiz.ods", "x", "quiz.ods: path: this kind of spreadsheet is not read; save it as .xlsx"),
        ("quiz.jsonl", "", "quiz.jsonl: path: the file has no rows"),
        ("quiz.csv", "\ufeff", "quiz.csv: path: the file has no rows"),
        ("quiz.csv", "q,a\n,\n", "quiz.csv: path: the file has no rows"),
        ("quiz.jsonl", JSONL + '{"q": "x', "line 3: path: not valid JSON"),
        ("quiz.jsonl", "```json\n" + JSONL, "line 1: path: not valid JSON (a comment or a Markdown fence"),
        ("quiz.json", '[{"q": "x", "a": 1},\n]', "comma before"),
        ("quiz.jsonl", '[{"q": "x", "a": "y"}]', "line 1: path: the line is not a JSON object"),
        ("quiz.jsonl", '{"q": "x", "a": 1, "a": 2}', "line 1: path: the key 'a' appears twice"),
        ("quiz.jsonl", "[" * 100_000, "line 1: path: the JSON is nested too deeply"),
        ("quiz.jsonl", '{"q": "\\ud83d", "a": 1}', "line 1: prompt: the text is not valid Unicode"),
        ("quiz.jsonl", '{"id": "\\ud83d", "q": 1, "a": 1}', "line 1: path: the id is not valid Unicode"),
        ("quiz.jsonl", '{"\\ud83d": 1}', "line 1: prompt: there is no column 'q'"),
        ("quiz.jsonl", JSONL.encode("utf-16")[:-1], "line 2: path: the text is not valid UTF-8 or UTF-16"),
        ("quiz.csv", CSV.encode("cp1252"), "line 2: path: the text is not valid UTF-8"),
        ("quiz.csv", 'q,a\nx,1\n"open,2\ny,3\n', "line 3: path: the quoting is broken"),
        ("quiz.csv", 'q,a\n"x"y,1\n', "line 2: path: the quoting is broken"),
        (
            "quiz.csv",
            "q,a\nx,1\nx, y,2\n",
            "line 3: path: the row has 3 cells, but the header on line 1 has 2",
        ),
        ("quiz.csv", "q,a\nx\0,1\n", "line 2: path: the line holds a NUL"),
        ("quiz.csv", "q,a\nx\n", "line 2: path: the row has 1 cells"),
        ("quiz.csv", "q,a,\nx, y,2\n", "line 2: path: the row has 3 cells"),
        ("quiz.csv", "q,a,note\nx,1,\nx, y,2,\n", "line 3: path: the row has 4 cells"),
        ("quiz.csv", "q,a,note\nx, y,2,\n", "line 2: path: the row has 4 cells"),
        ("quiz.csv", "q,a, a\nx,1,2\n", "line 1: path: two columns are named 'a'"),
        ("quiz.csv", CSV + CSV, "line 5: path: the header appears again"),
        (
            "quiz.csv",
            "Quiz\nask;say\nx;1\n",
            "line 3: prompt: there is no column 'q'; use one of 'ask', 'say'",
        ),
        ("quiz.csv", "q,a\n ,1\n", "line 2: prompt: the prompt is empty"),
        ("quiz.csv", "q,a\nx, \n", "line 2: answer: the right answer is empty"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_file_is_refused_with_its_line_field_and_remedy(refusal, path, content, expected):
    message = refusal(content, path=path)
    assert message.startswith(path)
    assert expected in message
    assert "; " in message
    assert message.encode()


@pytest.mark.parametrize(
    ("make", "kind"), [(Path.mkdir, "there is no 'test.jsonl'"), (os.mkfifo, "this is a pipe")]
)
def test_only_a_file_is_read(refusal, tmp_path, make, kind):
    make(tmp_path / "quiz.jsonl")
    assert f"path: {kind}" in refusal(None)


def test_a_file_that_may_not_be_read_is_refused(refusal, monkeypatch, tmp_path):
    def deny(*_):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "quiz.jsonl").touch()
    # File modes would not stop root.
    monkeypatch.setattr(Path, "open", deny)
    assert "path: the file cannot be read (Permission denied)" in refusal(None)


@pytest.mark.parametrize(
    ("path", "start", "piece"),
    [("quiz.jsonl", '\n{"q": "', "x"), ("quiz.csv", "q,a\n", "x"), ("quiz.csv", 'q,a\n"', "x" * 999 + "\n")],
    ids=["jsonl", "csv", "an open quote"],
)
def test_an_oversized_row_is_refused_with_the_limit(refusal, path, start, piece):
    message = refusal(start + piece * (MAX_ROW_LENGTH // len(piece) + 5), path=path)
    assert "line 2: path: the row is longer than the limit of 16,000,000 characters" in message


@pytest.mark.parametrize(("path", "text"), [("quiz.csv", CSV), ("quiz.jsonl", JSONL)], ids=["csv", "jsonl"])
def test_limit_stops_before_later_faults(load, path, text):
    assert pairs(load(text.encode() + b'"\xff,,,\n', path=path, limit=2)) == CLEAN
    assert pairs(load(text, path=path, limit=10**30)) == CLEAN


def test_the_number_scorer_gets_the_number_of_a_worked_solution(load, refusal):
    number = {"type": "Number"}
    assert load([{"q": "x", "a": "2 * 600 = 1200\n#### 1,200"}], scorer=number)[0].gold == "1200"
    message = refusal([{"q": "x", "a": "1,5"}], scorer=number)
    assert "line 1: answer: the Number scorer cannot read one number in '1,5'" in message


@pytest.mark.parametrize("gold", ["1.200", "-12.500 €"])
def test_a_dot_that_may_mark_thousands_is_refused_in_a_file_with_semicolons(load, refusal, gold):
    fields = {"path": "quiz.csv", "scorer": {"type": "Number"}}
    assert "line 2: answer: in a file with semicolons" in refusal(f"q;a\nx;{gold}\n", **fields)
    assert "in a file with semicolons" in refusal(f"q;a\nx;{gold.replace('.', ',')}\n", **fields)
    assert load(f"q,a\nx,{gold}\n", **fields)[0].gold in ("1.2", "-12.5")
    assert [row.gold for row in load("q;a\nx;0.125\ny;1.25\nz;1200\n", **fields)] == ["0.125", "1.25", "1200"]


@pytest.mark.parametrize("separator", ["\t", "|"])
@pytest.mark.parametrize(
    "text", ['"Hello\t1\nsecond\t2\nA 12"\t3\n', 'x\t"1\ny\t2\nz\t3"\n', '"x\t1\r\ny"\t2']
)
def test_quotes_that_would_join_rows_are_refused(refusal, text, separator):
    message = refusal(f"q\ta\n{text}".replace("\t", separator), path="quiz.tsv")
    assert "line 2: path: a quote opens here and closes on line" in message


def test_a_quoted_cell_of_a_tsv_may_hold_lines_and_tabs(load):
    text = 'q\ta\n"two\nlines"\t"def f():\n\treturn 1"\nx\t"if y:\n\tz"\n'
    assert pairs(load(text, path="quiz.tsv")) == [("two\nlines", "def f():\n\treturn 1"), ("x", "if y:\n\tz")]


@pytest.mark.parametrize(
    "text", ['tag\tq\ta\nx\t"Quote one\t1\n\tplain\t2\n\tsize 5"\t3\n', 'q\n"Quote one\nplain\nsize 5"\n']
)
def test_quotes_do_not_join_rows_that_start_empty_or_have_one_cell(refusal, text):
    assert "line 2: path: a quote opens here" in refusal(text, path="quiz.tsv", answer="1")


def test_the_name_of_a_file_of_one_column_gives_its_separator(load):
    assert pairs(load('q\n"two\nlines"\n', path="quiz.csv", answer="1")) == [("two\nlines", "1")]
    assert pairs(load("q\nred, or tan?\n", path="quiz.tsv", answer="1")) == [("red, or tan?", "1")]
