"""A dataset that names a program: its file, and the rows that it is given."""

import json
import sys
import traceback

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.validation import parse
from evalfleet_api.work import Confinement
from evalfleet_store import confinement
from evalfleet_store.storage import FileStorage
from evalfleet_task import user_code
from evalfleet_task.datasets import Definition, load_dataset

ASKS = 'def ask(row):\n    yield row["question"]\n'


@pytest.fixture
def loaded(tmp_path):
    def loaded(source=ASKS, rows='{"question": "Why?"}\n', **fields):
        fields = {"name": "quiz", "path": "quiz.jsonl", "program": "evals/own.py:ask"} | fields
        for name, content in ((fields["program"].partition(":")[0], source), (fields["path"], rows)):
            if content is not None:
                (tmp_path / name).parent.mkdir(exist_ok=True)
                (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(Definition(parse(Dataset, fields)), tmp_path, 0)

    user_code.use_launch(tmp_path, None)
    yield loaded
    confinement.confine(None)


@pytest.fixture
def refused(loaded):
    def refused(*arguments, **fields):
        with pytest.raises(InvalidInputError) as caught:
            loaded(*arguments, **fields)
        return str(caught.value)

    return refused


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "evals/own.py: program: there is no file at"),
        ("def other(row): ...\n", "evals/own.py: program: the file defines no 'ask'; name one of 'other'"),
        ("x = 1\ndef ask(row)\n", "evals/own.py, line 2: program: this is not valid Python (expected ':')"),
        ("x = 1\nreturn x\n", "line 2: program: this is not valid Python ('return' outside function)"),
        ("def f():\n    1 / 0\nf()\n", "line 2: program: importing the file raised ZeroDivisionError"),
        ("import sys\nsys.exit(0)\n", "line 2: program: importing the file exits (SystemExit: 0)"),
        ("\nimport not_there\n", "line 2: program: importing the file raised ModuleNotFoundError"),
        ("from . import tools\n", "line 1: program: it imports a file beside it"),
        (ASKS.encode("utf-16"), "save the file as UTF-8"),
        (b"\n\n# caf\xe9\n", "save the file as UTF-8"),
        ("ask = 3\n", "must be a function of one row"),
        ("def ask(): ...\n", "must be a function of one row (too many positional arguments)"),
        ("async def ask(row):\n    yield 1\n", "remove `async`"),
        pytest.param("#" * 2**20 + "\n", "more than 1,048,576 bytes", id="large"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(refused, source, words):
    assert words in refused(source)


def test_a_file_saved_on_windows_has_the_same_hash(loaded):
    windows = b"\xef\xbb\xbf" + ASKS.replace("\n", "\r\n").encode()
    assert loaded(windows).dataset.code.sha256 == loaded().dataset.code.sha256
    assert loaded(ASKS + "# more\n").dataset.code.sha256 != loaded().dataset.code.sha256


def test_two_files_of_one_name_with_dataclasses_stay_apart(loaded):
    source = (
        "from __future__ import annotations\nfrom dataclasses import dataclass\n"
        "@dataclass\nclass Box:\n    size: int = {}\n"
        "def ask(row):\n    return Box().size\nif __name__ == '__main__':\n    raise SystemExit\n"
    )
    datasets = [loaded(source.format(size), program=f"{size}/json.py:ask").dataset for size in (1, 2)]
    assert [user_code.program_function(dataset)({}) for dataset in datasets] == [1, 2]


@pytest.mark.parametrize(
    "source",
    [
        "def ask(row):\n    import own_tools\n",
        "import sys\nsys.path.insert(0, __file__.replace('evals/own.py', 'lib'))\nimport own_library\n"
        + ASKS,
    ],
)
def test_code_that_no_hash_would_cover_is_refused(refused, tmp_path, monkeypatch, source):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("evals/own_tools.py", "lib/own_library.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("")
    assert "only this one file reaches the tasks" in refused(source)


def test_later_tasks_run_the_stored_copy_and_nobody_else_does(loaded, tmp_path):
    dataset = loaded("def ask(row):\n    raise KeyError('planned')\n").dataset
    folder = FileStorage(tmp_path / "plan")
    user_code.store([dataset], folder)
    (tmp_path / "evals/own.py").write_text("def ask(row):\n    return 'edited'\n")

    user_code.use_launch(tmp_path, lambda: folder)
    with pytest.raises(KeyError) as caught:
        user_code.program_function(dataset)({})
    frame = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (frame.filename, frame.lineno, frame.line) == ("evals/own.py", 2, "raise KeyError('planned')")

    next((tmp_path / "plan").rglob("*.py")).write_text(ASKS)
    for plan_folder in (None, lambda: folder):
        user_code.use_launch(tmp_path, plan_folder)
        with pytest.raises(InvalidInputError, match="run only by the launch that named it"):
            user_code.program_function(dataset)


def test_a_stored_manifest_refuses_an_edited_file(loaded, refused):
    code = loaded().dataset.code.dump()
    assert loaded(code=code).dataset.code.dump() == code
    assert "remove code.sha256" in refused(ASKS + "# edited\n", code=code)


@pytest.mark.parametrize(
    ("set_by", "remedy"),
    [("operator", "the chart's runLimits.allowRemoteCode"), ("bridge", "its owner can set allowRemoteCode")],
)
def test_nothing_runs_without_consent(loaded, refused, tmp_path, set_by, remedy):
    limits = Confinement(set_by=set_by, directories=[str(tmp_path)])
    source = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n{ASKS}"
    confinement.confine(limits)
    assert remedy in refused(source)
    assert not (tmp_path / "ran").exists()

    confinement.confine(limits.model_copy(update={"may_run_remote_code": True}))
    dataset = loaded(source).dataset
    assert "leads outside" in refused(None, program="../own.py:ask")
    confinement.confine(limits)
    with pytest.raises(InvalidInputError, match=remedy):
        user_code.program_function(dataset)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"prompt": "{{ q }}", "fewShot": {"count": 1}}, "grades by itself; remove prompt, fewShot"),
        ({"program": "evals/own.py"}, "name a Python file and a function in it"),
        ({"program": "evals.own:ask"}, "name a Python file and a function in it"),
    ],
)
def test_the_schema_refuses_what_a_program_replaces(refused, fields, words):
    assert words in refused(**fields)


def test_a_program_gets_whole_rows_of_plain_values(loaded):
    row = {"Passage": "p" * 50_000, "n": 3, "x": 1.50, "more": {"list": [0.5, None, True]}, "id": "first"}
    found = loaded(rows=json.dumps(row) + '\n{"other": 1}\n', metrics=["polite"])
    assert [(item.id, item.prompt, item.gold) for item in found.examples] == [
        ("first", "", ""),
        ("1", "", ""),
    ]
    assert [item.columns for item in found.examples] == [row, {"other": 1}]
    assert type(found.examples[0].columns["more"]["list"][0]) is float
    assert (found.metrics, loaded().metrics) == (["polite"], [])


def test_the_columns_that_a_program_reads_find_the_header(loaded):
    found = loaded(
        rows="Export, 2026\nquestion;topic\nOne, two?;a\nB?;b\nC?;b\n".replace("topic", "kind"),
        path="quiz.csv",
        subsetFrom="kind",
        limit=1,
    )
    assert [(item.subset, item.columns["question"]) for item in found.examples] == [
        ("a", "One, two?"),
        ("b", "B?"),
    ]
    assert found.whole_rows == 3


@pytest.mark.parametrize("cell", ['"\\ud800"', "1e999", "[" * 70 + "]" * 70])
def test_a_cell_without_a_json_value_is_refused_for_a_program_and_else_left_out(refused, load, cell):
    line = f'{{"q": "Why?", "a": 1.50, "odd": {cell}, "long": "{"x" * 10_001}"}}\n'
    assert "quiz.jsonl, line 1: program: it gets the whole row, but the column 'odd'" in refused(rows=line)
    assert load(line)[0].columns == {"q": "Why?", "a": 1.5}


def test_binary_cells(refused, load, tmp_path):
    pq.write_table(pa.table({"q": ["Why?"], "a": ["So."], "image": [b"\xff\xd8"]}), tmp_path / "quiz.parquet")
    assert "the column 'image' cannot be given" in refused(rows=None, path="quiz.parquet")
    assert load(None, path="quiz.parquet")[0].columns == {"q": "Why?", "a": "So."}


def test_columns_hold_a_cell_of_choices_as_the_file_has_it(load):
    example = load('q,options,a\nWhy?,"[""x"", ""y""]",x\n', path="quiz.csv", choicesFrom="options")[0]
    assert example.columns == {"q": "Why?", "options": '["x", "y"]', "a": "x"}
