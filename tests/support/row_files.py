"""The same rows in each format."""

import csv
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def columns_of(rows):
    return list(dict.fromkeys(name for row in rows for name in row))


def as_table(rows, separator=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, columns_of(rows), delimiter=separator, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def as_json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def as_parquet(rows, **options):
    """Of a list of rows, or of pyarrow arrays by column."""
    if isinstance(rows, list):
        rows = {name: [row.get(name) for row in rows] for name in columns_of(rows)}
    file = io.BytesIO()
    pq.write_table(pa.table(rows), file, **options)
    return file.getvalue()


def workbook(*lines):
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line)
    return book


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def as_workbook(rows):
    names = columns_of(rows)
    return saved(workbook(names, *([row.get(name) for name in names] for row in rows)))


WRITERS = {
    ".csv": as_table,
    ".tsv": lambda rows: as_table(rows, "\t"),
    ".csv.gz": lambda rows: gzip.compress(as_table(rows)),
    ".jsonl": as_json_lines,
    ".jsonl.gz": lambda rows: gzip.compress(as_json_lines(rows)),
    ".json": lambda rows: json.dumps(rows, indent=1).encode(),
    ".parquet": as_parquet,
    ".xlsx": as_workbook,
}


def encoded(name, rows):
    return next(write for ending, write in WRITERS.items() if name.endswith(ending))(rows)


def repository(*names, card=None):
    """Files of one row each, whose question is the file's name."""
    files = {name: encoded(name, [{"q": name, "a": "007"}]) for name in names}
    return files | ({"README.md": f"---\n{card}\n---\n# A dataset\n".encode()} if card else {})


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
