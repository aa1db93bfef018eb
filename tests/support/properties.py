"""Seeded property tests. `EVALFLEET_TEST_EXAMPLES=50` tries fifty times as many inputs."""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_FACTOR = int(os.environ.get("EVALFLEET_TEST_EXAMPLES", "1"))


def seeded(examples):
    return settings(
        max_examples=examples * _FACTOR,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
    )


_AWKWARD = st.sampled_from([*"\0\r\n\t\x1b\x85\u2028\u202e\ufeff<>&\"'\\,;|{}[]: -", "é", "中", "😀"])
TEXT = st.text(_AWKWARD | st.characters(codec="utf-8"), max_size=20)
# With halves of surrogate pairs, though no two that would join.
ANY_TEXT = TEXT | st.builds("{}\ud800.{}".format, TEXT, TEXT)
NUMBERS = (
    st.sampled_from([0, 1, -1, 2**39, 2**53 - 1, 2**53, 2**63, 10**400, 5e-324, 1e14, 1e308]) | st.floats()
)
LONG_TEXT = st.builds(lambda unit, times: unit * times, _AWKWARD, st.sampled_from([64, 1024, 4000, 10**6]))
VALUES = st.recursive(
    NUMBERS | ANY_TEXT | LONG_TEXT | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)


@st.composite
def damaged(draw, data, pieces=()):
    """Bytes that were cut short, or had a stretch replaced: by nothing, by noise, or by a telling piece."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        length = draw(st.sampled_from([0, 1, 1, 1, 4, 40, len(data)]))
        telling = st.sampled_from(pieces) if pieces else st.nothing()
        filling = draw(st.binary(max_size=2) | _AWKWARD.map(str.encode) | telling)
        data = data[:start] + filling + data[start + length :]
    return data


def places(value, path=()):
    """Of everything in a JSON value."""
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        yield (*path, key)
        yield from places(member, (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


@st.composite
def forged(draw, document, values=VALUES, texts=ANY_TEXT | LONG_TEXT):
    """A JSON value with one or two of its members replaced, mostly by another of their own type."""
    for _ in range(draw(st.integers(1, 2))):
        path, old = draw(st.sampled_from(list(places(document)))), document
        for key in path:
            old = old[key]
        alike = {str: texts, int: NUMBERS, float: NUMBERS}.get(type(old), values)
        document = replaced(document, path, draw(alike if draw(st.integers(0, 3)) else values))
    return document
