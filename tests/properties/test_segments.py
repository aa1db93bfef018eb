"""A segment gives back what was stored, and damage costs only the lines that it touches."""

import io
import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfleet_api.errors import PermanentError
from evalfleet_store import answers
from evalfleet_store.requests import Failure, Generated, Likelihood
from support.properties import ANY_TEXT, damaged, forged, seeded

pytestmark = pytest.mark.slow

KEYS = st.text("0123456789abcdef", min_size=16, max_size=16)
TOKENS = st.none() | st.integers(0, 2**40)
ANSWERS = st.builds(
    Generated,
    KEYS,
    ANY_TEXT,
    st.sampled_from(["stop", "length"]),
    TOKENS,
    TOKENS,
    reasoning=st.none() | ANY_TEXT,
) | st.builds(Likelihood, KEYS, st.floats(-1e30, 0), st.booleans(), TOKENS, TOKENS)
FAILURES = st.builds(Failure, KEYS, st.sampled_from(["error", "rejected"]), ANY_TEXT)


def holding(data):
    return SimpleNamespace(location="memory", reader=lambda _: io.BytesIO(data))


def read(data):
    return list(answers.read_answers(holding(data), ["a.jsonl"]))


def segment(replies):
    return b"".join(map(answers.encode, replies))


@seeded(50)
@given(st.lists(ANSWERS, max_size=4), st.lists(FAILURES, max_size=2))
def test_replies_come_back_as_they_were_and_a_failure_is_no_answer(stored, failures):
    data = segment([*failures, *stored])
    assert read(data) == stored
    assert answers.last_failures(holding(data), ["a.jsonl"]) == {failure.key: failure for failure in failures}


@seeded(50)
@given(st.lists(ANSWERS, min_size=1, max_size=3), st.data())
def test_a_segment_that_is_cut_anywhere_gives_its_whole_lines(stored, data):
    whole = segment(stored)
    cut = data.draw(st.integers(0, len(whole)))
    assert read(whole[:cut]) == stored[: whole[: cut + 1].count(b"\n")]


@seeded(100)
@given(ANSWERS, ANSWERS, ANSWERS, st.data())
def test_a_damaged_line_changes_no_other(before, victim, after, data):
    line = answers.encode(victim)
    rewritten = forged(json.loads(line)).map(lambda record: json.dumps(record).encode())
    spoilt = data.draw(damaged(line) | rewritten)
    try:
        first, *middle, last = read(answers.encode(before) + spoilt + b"\n" + answers.encode(after))
    except PermanentError as error:
        assert "a.jsonl was written by a newer evalfleet" in str(error)  # noqa: PT017
        return
    assert (first, last) == (before, after)
    # What passes for an answer can be stored again, and its tokens added up.
    assert read(segment(middle)) == middle
