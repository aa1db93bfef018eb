import datetime
import gzip
import json
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pytest

from evalfleet_task.datasets.formats import json_files, parquet, sources
from support.row_files import WRITERS, as_parquet

ROWS = [{"q": 'Café, or "tea"?', "a": "007"}, {"q": "two\nlines; 茶", "a": "1.50"}]
CLEAN = [(row["q"], row["a"]) for row in ROWS]


def pairs(examples):
    return [(example.prompt, example.gold) for example in examples]


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_gives_the_same_examples(load, ending):
    assert pairs(load(WRITERS[ending](ROWS), path=f"quiz{ending.upper()}")) == CLEAN


@pytest.mark.slow
def test_the_libraries_of_a_format_are_imported_only_for_its_files():
    code = "import sys, evalfleet_task.datasets; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"pyarrow", "openpyxl", "huggingface_hub"}.isdisjoint(modules.split())


@pytest.mark.parametrize(
    ("encoding", "word"), [("GB18030", "茶𠀀"), ("cp1252", "€ café"), ("shift_jis", "表ソ"), ("utf-16", "茶")]
)
@pytest.mark.parametrize("ending", [".csv", ".json", ".jsonl"])
def test_a_file_is_read_in_its_named_encoding(load, encoding, word, ending):
    text = f"q,a\n{word},1\n" if ending == ".csv" else f'{{"q": "{word}", "a": 1}}'
    assert pairs(load(text.encode(encoding), path=f"quiz{ending}", encoding=encoding)) == [(word, "1")]


@pytest.mark.parametrize("saved_as", ["utf-8-sig", "utf-16"])
def test_a_named_encoding_that_the_byte_order_mark_denies_is_refused(refusal, saved_as):
    message = refusal("id,q,a\n1,é,1\n".encode(saved_as), path="quiz.csv", encoding="cp1252")
    assert "encoding: it is cp1252, but the file starts with the byte-order mark of UTF-" in message


@pytest.mark.parametrize(
    ("encoding", "saved_as", "mark"),
    [
        ("UTF-16BE", "utf-16-be", ""),
        ("UTF-16", "utf-16-be", "\ufeff"),
        ("UTF-16", "utf-16-le", ""),
        ("UTF-16LE", "utf-16-le", "\ufeff"),
        ("UTF-8", "utf-8", "\ufeff"),
    ],
)
def test_a_named_encoding_is_obeyed_whatever_the_first_bytes_look_like(load, encoding, saved_as, mark):
    # Each of these two characters has a zero byte, as ASCII has in the other byte order.
    content = f"{mark}一开,q,a\n1,茶,1\n".encode(saved_as)
    assert pairs(load(content, path="quiz.csv", encoding=encoding)) == [("茶", "1")]


@pytest.mark.parametrize("encoding", [None, "shift_jis"])
@pytest.mark.parametrize("path", ["quiz.jsonl", "quiz.json"])
def test_undecodable_text_is_refused_with_its_line_and_the_field(refusal, encoding, path):
    message = refusal(b'{"q": "x", "a": 1}\n{"q": "\x81 ", "a": 1}\n', path=path, encoding=encoding)
    assert f"line 2: path: the text is not valid {encoding or 'UTF-8 or UTF-16'}; set encoding" in message


@pytest.mark.parametrize("encoding", ["klingon", "base64", "rot13", "zlib", "unicode_escape", "idna"])
def test_what_is_no_encoding_of_text_is_refused(refusal, encoding):
    assert f"encoding: '{encoding}' is no known encoding" in refusal(ROWS, encoding=encoding)


@pytest.mark.parametrize("hint", ["sep=^\n", '\ufeff"sep=^"\r\n', "SEP=^\nA title\n"])
def test_excels_first_line_names_the_separator(load, hint):
    (example,) = load(f"{hint}q^a\nq,a^1\n", path="quiz.csv")
    assert (example.prompt, example.gold) == ("q,a", "1")
    assert example.origin == f"quiz.csv, line {hint.count(chr(10)) + 2}"


@pytest.mark.parametrize("content", [b"q,a\nx,1\n", gzip.compress(b"q,a\nx,1\n", mtime=0)[:-9]])
def test_a_damaged_gzip_file_is_refused(refusal, content):
    assert "this is not a whole gzip file" in refusal(content, path="quiz.csv.gz")


def test_the_sizes_of_gzip_and_json_files_are_limited(refusal, monkeypatch):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(json_files, "MAX_JSON_LENGTH", 1000)
    assert "unpacks to over 1,000 bytes" in refusal(gzip.compress(b"\n" * 2000), path="quiz.jsonl.gz")
    assert "limit of 1,000 characters; save it as JSON Lines" in refusal(" " * 2000, path="quiz.json")


JSON_FILES = {
    "one line": json.dumps(ROWS),
    "wrapped": json.dumps({"name": "]}", "tags": ["x"], "examples": ROWS, "meta": {"a": 1}}, indent=2),
    "pandas' table": json.dumps({"schema": {"fields": [{"name": "q"}]}, "data": ROWS}),
    "lines": "\n".join(map(json.dumps, ROWS)),
    "object after object": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "UTF-16 with CR": json.dumps(ROWS, indent=1).replace("\n", "\r").encode("utf-16"),
}


@pytest.mark.parametrize("content", JSON_FILES.values(), ids=JSON_FILES)
def test_json_is_read_in_the_shapes_that_programs_write(load, content):
    assert pairs(load(content, path="quiz.json")) == CLEAN


def test_a_single_row_with_a_list_of_objects_is_no_wrapper(load):
    assert pairs(load('{"q": "x", "a": 1.50, "votes": [{"a": 2}]}', path="quiz.json")) == [("x", "1.50")]


def test_a_json_row_knows_its_line(load):
    text = '{"data": [\n\n{"q": 1,\n"a": 1},\n{"q": 2, "a": 2}, {"q": 3, "a": 3}]}'
    origins = [example.origin for example in load(text, path="quiz.json")]
    assert origins == ["quiz.json, line 3", "quiz.json, line 5", "quiz.json, line 5, row 3"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[]", "the file has no rows"),
        ('[\n{"q": 1, "a": 1},\n{"q": 1 "a": 1}]', "line 3: path: not valid JSON"),
        ('[{"q": 1, "a": 1},\n7]', "line 2: path: row 2 is not a JSON object"),
        ('[\n{"q": 1, "a": 1, "a": 2}]', "line 2: path: in row 1, the key 'a' appears twice"),
        ('{"data": [{"q": 1, "a": 1}], "data": [{"q": 2, "a": 2}]}', "the key 'data' appears twice"),
        (json.dumps({"train": ROWS, "test": ROWS}), "the rows could be in any of 'train', 'test'"),
        (json.dumps({"q": 1, "a": 1, "rows": ROWS}), "'rows' or the object around it"),
        ('{"q": {"0": "x"}, "a": {"0": 1}}', 'orient="records"'),
        ('{"q": ["x"], "a": [1]}', 'orient="records"'),
        ('{"0": {"q": "x", "a": 1}}', 'orient="records"'),
        ('{"columns": ["q", "a"], "index": [0], "data": [["x", 1]]}', 'orient="records"'),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_json_that_is_no_list_of_rows_is_refused(refusal, content, expected):
    assert expected in refusal(content, path="quiz.json")


NESTED = pa.struct([("text", pa.list_(pa.string())), ("weights", pa.list_(pa.float32()))])


@pytest.mark.parametrize(
    ("cell", "kind", "text"),
    [
        (0.1, pa.float32(), "0.1"),
        (3.4028234e38, pa.float32(), "3.4028235e+38"),
        (0.1 + 0.2, pa.float64(), "0.30000000000000004"),
        (float("nan"), pa.float64(), "null"),
        (2**63 - 1, pa.int64(), "9223372036854775807"),
        (Decimal("1.50"), pa.decimal128(5, 2), "1.50"),
        (Decimal("0.00000001"), pa.decimal128(9, 8), "0.00000001"),
        (True, pa.bool_(), "true"),
        (datetime.date(2024, 1, 2), pa.date32(), '"2024-01-02"'),
        (1_704_164_645 * 10**9, pa.timestamp("ns"), '"2024-01-02 03:04:05"'),
        ("茶".encode(), pa.binary(), '"茶"'),
        ("x", pa.dictionary(pa.int8(), pa.string()), '"x"'),
        ([("k", 0.1)], pa.map_(pa.string(), pa.float32()), '{"k": 0.1}'),
        ({"text": ["x"], "weights": [0.7, None]}, NESTED, '{"text": ["x"], "weights": [0.7, null]}'),
    ],
    ids=str,
)
def test_a_parquet_cell_is_the_json_value_that_stands_for_it(load, cell, kind, text):
    content = as_parquet({"q": pa.array([cell], kind), "a": ["1"]})
    assert load(content, path="quiz.parquet", prompt="{{ q | tojson }}")[0].prompt == text


def test_bytes_that_are_no_text_matter_only_where_they_are_used(load, refusal):
    content = as_parquet([{"q": "x", "a": 1, "image": b"\x89PNG"}])
    assert pairs(load(content, path="quiz.parquet")) == [("x", "1")]
    for prompt in ("{{ image }}", "x{% if image %}y{% endif %}", "{{ image | trim }}", "{{ row | tojson }}"):
        assert "row 1: prompt: a cell holds bytes" in refusal(content, path="quiz.parquet", prompt=prompt)


def test_parquet_is_read_in_batches_so_limit_stops_before_damage(load, refusal):
    rows = [{"q": f"row {n:04}", "a": n} for n in range(2000)]
    content = as_parquet(rows, row_group_size=500, compression="none", write_statistics=False)
    assert load(content, path="quiz.parquet")[-1].origin == "quiz.parquet, row 2000"
    damaged = content.replace(b"\x08\0\0\0row 1900", b"\xff\xff\xff\x7frow 1900")
    assert len(load(damaged, path="quiz.parquet", limit=600)) == 600
    assert "it cannot be read as Parquet" in refusal(damaged, path="quiz.parquet")


def test_a_git_lfs_pointer_is_refused_with_the_remedy(refusal):
    assert "git lfs pull" in refusal("version https://git-lfs.github.com/spec/v1\n", path="quiz.parquet")


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int8()), count), pa.array([text]))


BOMBS = {
    "one text in every row": lambda: repeated("x" * 10**6, 3000),
    "one text many times in a list": lambda: pa.ListArray.from_arrays([0, 3000], repeated("x" * 10**6, 3000)),
    "one text in a struct": lambda: pa.StructArray.from_arrays([repeated("x" * 10**6, 3000)], ["text"]),
    "rows without end": lambda: repeated("x", 5_000_000),
}


@pytest.mark.parametrize("column", BOMBS.values(), ids=BOMBS)
def test_a_small_parquet_file_that_unpacks_to_gigabytes_is_refused(refusal, column):
    content = as_parquet({"q": column()}, compression="zstd", store_schema=False, write_statistics=False)
    assert len(content) < 20_000
    assert "quiz.parquet: path: it unpacks to over 1,073,741,824 bytes" in refusal(
        content, path="quiz.parquet", answer="1"
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"use_dictionary": False}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}],
)
def test_parquet_is_measured_however_its_text_is_packed(load, refusal, monkeypatch, options):
    content = as_parquet({"q": ["x" * 10_000] * 200}, compression="zstd", **options)
    monkeypatch.setattr(parquet, "MAX_UNPACKED_BYTES", 2_200_000)
    assert len(load(content, path="quiz.parquet", answer="1")) == 200
    monkeypatch.setattr(parquet, "MAX_UNPACKED_BYTES", 1_900_000)
    assert "it unpacks to over" in refusal(content, path="quiz.parquet", answer="1")
