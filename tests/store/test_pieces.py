"""The cost of a growing file in an object store, and its addresses."""

import random

import pytest

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.storage import Storage
from evalfleet_api.validation import parse
from evalfleet_store.s3 import pieces


@pytest.mark.parametrize("most_bytes", [200, 8000, 200_000])
def test_a_day_of_answers_takes_few_objects_and_sends_each_byte_a_few_times(most_bytes):
    sizes = random.Random(0)
    live, recent, end, sent = [], [], 0, 0
    for _ in range(24 * 1800):
        before, end = end, end + sizes.randint(1, most_bytes)
        piece = pieces.next_piece(recent, before, end)
        while live and live[-1].start >= piece.start:
            live.pop()
        assert piece.start == (live[-1].end if live else 0)
        live.append(piece)
        recent = pieces.mergeable(live[-40:], end)
        sent += piece.end - piece.start
    assert len(live) <= 20 + 2 * end / pieces.LARGEST_BYTES
    assert max(piece.end - piece.start for piece in live) <= pieces.LARGEST_BYTES
    assert sent < 10 * end


def test_pieces_that_were_left_behind_are_not_read_twice():
    found = [pieces.Piece(*ends) for ends in ((4, 6), (0, 4), (0, 9), (6, 9), (9, 10), (9, 12))]
    assert pieces.cover(found) == [(0, 9), (9, 12)]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"workDir": "s3://"}, "workDir: write s3://bucket/prefix"),
        ({"workDir": "s3://id:hunter2@evals/a"}, "workDir: .* keys go in no address"),
        ({"workDir": "s3://minio:9000/evals"}, "workDir: .* the server goes in storage.s3.endpoint"),
        ({"workDir": "s3://evals/a/../b"}, "workDir: .* cannot hold `..`"),
        ({"workDir": "s3://evals/a/..\\b"}, "workDir: .* cannot hold a backslash"),
        ({"s3": {"endpoint": "minio:9000"}}, r"s3.endpoint: write http\(s\)://host"),
        ({"s3": {"endpoint": "https://id:hunter2@minio"}}, "s3.endpoint: .* no keys"),
        ({"s3": {"endpoint": "https://minio/?key=hunter2"}}, "s3.endpoint: .* no query"),
    ],
)
def test_a_bad_address_is_refused_and_not_quoted(fields, words):
    with pytest.raises(InvalidInputError, match=words) as error:
        parse(Storage, fields)
    assert "hunter2" not in str(error.value)
