"""A file of rows, or a manifest, is read as it was written or refused by name."""

import io
import re
import zipfile

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from evalfleet.control.manifest import read_manifest
from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_task.datasets import Definition, load_dataset
from evalfleet_task.datasets.formats.readers import read_rows
from evalfleet_task.datasets.formats.sources import Source
from support.manifests import doubling, manifest, served
from support.properties import ANY_TEXT, NUMBERS, TEXT, damaged, forged, replaced, seeded
from support.row_files import WRITERS

pytestmark = pytest.mark.slow

ROWS = [{"id": f"r{n}", "q": f'What is "{n}", é\nor 中?', "a": f"00{n}"} for n in range(4)]
PIECES = [
    b"\xef\xbb\xbf",
    b"\xff\xfe",
    b"\\ud800",
    b"NaN",
    b"1e999",
    b"9" * 5000,
    b"[" * 5000,
    b'""',
    b"null",
]
# A table has no way to hold NUL or to tell \r from a line's end, and XML no control characters.
_PLAIN = st.text(st.sampled_from([*"\n\t\"',;|\\ 0a{<&", "é", "😀", "\u2028", "\x85", "\ufeff"]), max_size=12)


def undated(ending, content):
    """The same bytes on any day, or the same damage would not hit the same place."""
    if ending.endswith(".gz"):
        return content[:4] + bytes(4) + content[8:]
    if ending != ".xlsx":
        return content
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as dated, zipfile.ZipFile(file, "w") as plain:
        for name in dated.namelist():
            part = re.sub(rb"\d{4}-\d\d-\d\dT[\d:]{8}", b"2026-01-01T00:00:00", dated.read(name))
            plain.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED)
    return file.getvalue()


WHOLE = {ending: undated(ending, write(ROWS)) for ending, write in WRITERS.items()}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def rows_in(root, name, content):
    (root / name).write_bytes(content)
    return [dict(row) for row in read_rows(Source(name, root, "path"), {"q", "a"})]


def rows_or_refusal(root, name, content):
    """None if it is refused."""
    try:
        rows = rows_in(root, name, content)
    except InvalidInputError as error:
        assert str(error).encode().startswith(name.encode())  # noqa: PT017
        return None
    dataset = Dataset(name="quiz", path=name, prompt="{{ q }}", answer="{{ a }}")
    try:
        assert len(load_dataset(Definition(dataset), root, 0).examples) == len(rows)
    except InvalidInputError as error:
        assert name.encode() in str(error).encode()  # noqa: PT017
    return rows


@pytest.mark.parametrize("ending", WRITERS)
@seeded(20)
@given(data=st.data())
def test_cells_stay_the_text_that_was_written(root, ending, data):
    cells = TEXT if "json" in ending or "parquet" in ending else _PLAIN
    pairs = data.draw(st.lists(st.tuples(cells, cells), min_size=1, max_size=4))
    rows = [{"id": f"r{n}", "q": q, "a": a} for n, (q, a) in enumerate(pairs)]
    assert rows_in(root, f"quiz{ending}", WRITERS[ending](rows)) == rows


@pytest.mark.parametrize("ending", WRITERS)
@seeded(40)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_by_name(root, ending, data):
    rows = rows_or_refusal(root, f"quiz{ending}", data.draw(damaged(WHOLE[ending], PIECES)))
    if ending.endswith((".gz", ".xlsx")):  # These have checksums.
        assert rows in (None, ROWS)


@pytest.mark.parametrize("ending", [".jsonl", ".csv", ".tsv"])
@seeded(40)
@given(data=st.data())
def test_damage_to_one_row_changes_no_other(root, ending, data):
    start, end = (len(WRITERS[ending](ROWS[:count])) for count in (1, 2))
    whole = WHOLE[ending]
    spoilt = whole[:start] + data.draw(damaged(whole[start : end - 1], PIECES)) + whole[end - 1 :]
    if rows := rows_or_refusal(root, f"quiz{ending}", spoilt):
        assert [rows[0], *rows[-2:]] == [ROWS[0], *ROWS[2:]]


@seeded(60)
@given(data=st.data())
def test_a_workbook_with_damaged_parts_is_read_or_refused_by_name(root, data):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(WHOLE[".xlsx"])) as whole, zipfile.ZipFile(file, "w") as spoilt:
        parts = [name for name in whole.namelist() if name.startswith(("xl/w", "xl/s", "xl/_", "["))]
        victim = data.draw(st.sampled_from(parts))
        for name in whole.namelist():
            content = whole.read(name)
            if name == victim:
                pieces = content.split(b'"')
                place = data.draw(st.sampled_from(range(1, len(pieces), 2)))
                pieces[place] = data.draw(
                    st.sampled_from([b"", b"-1", b"9" * 30, b"A0", b"d", b"n", b"b", b"s"])
                )
                content = data.draw(st.just(b'"'.join(pieces)) | damaged(content))
            spoilt.writestr(name, content)
    rows_or_refusal(root, "quiz.xlsx", file.getvalue())


def test_a_workbook_whose_parts_begin_before_the_file_is_refused(root):
    whole = WHOLE[".xlsx"]
    assert rows_or_refusal(root, "quiz.xlsx", whole[:-3] + b"\x0e" + whole[-2:]) is None


RUN = manifest(
    models=[
        served("http://llm/v1", extraBody={"a": [1]}),
        {"name": "m", "huggingFace": {"path": "m"}, "gpus": 1},
    ],
    datasets=[doubling(limit=5, generation={"temperature": 0.5, "stop": ["a"]})],
    runner={"maxNumWorkers": 2, "pod": {"env": [{"name": "A", "value": "b"}]}},
    storage={"workDir": "out"},
    experiment="e",
    gates=[{"dataset": "quiz", "min": 1}],
)
YAML = yaml.safe_dump(RUN).encode()
TAGS = ["bool x", 'int ""', "float x", "timestamp x", "binary aGk=", "set {a}", "python/name:os.getcwd ''"]


def spec_in(root, content):
    (root / "run.yaml").write_bytes(content)
    return read_manifest(root / "run.yaml")[1]


def check_read_or_refused(root, content):
    try:
        spec = spec_in(root, content)
    except InvalidInputError as error:
        assert str(error).startswith(f"{root / 'run.yaml'}: ")  # noqa: PT017
    else:
        # As it travels to the Plan task.
        assert EvalRunSpec.model_validate_json(spec.model_dump_json(exclude_none=True)) == spec


@seeded(30)
@given(TEXT, st.sampled_from([None, '"', "'", "|"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_manifests_text_arrives_as_it_was_written(root, text, style, encoding):
    run = replaced(RUN, ("spec", "datasets", 0), doubling(system=f"Say {text}"))
    # PyYAML would write U+0085 as it is, which YAML takes for a line break.
    content = yaml.safe_dump(run, default_style=style, allow_unicode="\x85" not in text)
    assert spec_in(root, content.encode(encoding)).datasets[0].system == f"Say {text}"


@seeded(150)
@given(
    damaged(
        YAML, [b"&a ", b"*a ", b"<<: ", b"? ", b"---\n", b"0x_", b'"\\U99999999"', b"!!set ", b"9" * 5000]
    )
)
@example(YAML.replace(b"- 1", b"- 0x_"))
@example(YAML.replace(b"- 1", b'- "\\U99999999"'))
def test_a_damaged_manifest_is_read_or_refused_by_name(root, content):
    check_read_or_refused(root, content)


@pytest.mark.parametrize("tagged", TAGS)
def test_a_value_that_json_lacks_is_refused_with_its_line(root, tagged):
    with pytest.raises(InvalidInputError, match=r"run\.yaml: line \d+"):
        spec_in(root, YAML.replace(b"- 1", f"- !!{tagged}".encode()))


@seeded(100)
@given(
    forged(
        RUN, NUMBERS | ANY_TEXT | st.sampled_from([None, True, [], {}, [None], {1: 2}, {None: 1}]), ANY_TEXT
    )
)
def test_a_manifest_with_any_values_is_read_or_refused_by_name(root, run):
    check_read_or_refused(root, yaml.safe_dump(run).encode())
