from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalfleet_task.models.huggingface.scheduling import Budget, Placed, plain_batch_size, plan_shared_step

EMPTY = Placed([], [])
ROOMY = Budget(rows=100, fed=100, held=100)


class Row(NamedTuple):
    tokens: list[int]
    reads: int = 1
    growth: int = 0


def test_prefixes_are_fed_once_at_every_level():
    rows = [Row([1, 2, 3, 4]), Row([1, 2, 3, 5]), Row([1, 2, 6]), Row([1, 2, 6])]
    step = plan_shared_step([], EMPTY, rows, ROOMY)
    assert [feed.token for feed in step.feeds] == [1, 2, 3, 4, 5, 6]
    assert step.paths == [[0, 1, 2, 3], [0, 1, 2, 4], [0, 1, 5], [0, 1, 5]]


def test_a_cached_token_is_fed_again_only_if_its_logits_are_needed():
    cached = Placed([1, 2, 3, 4], [0, 1, 2, 3])
    step = plan_shared_step([], cached, [Row([1, 2, 3, 5], reads=2)], ROOMY)
    assert [feed.token for feed in step.feeds] == [3, 5]


@pytest.mark.parametrize(
    ("budget", "joined"),
    [
        (ROOMY._replace(rows=3), 3),
        (ROOMY._replace(fed=8), 2),
        (ROOMY._replace(held=4 * (4 + 6)), 4),
        (Budget(1, 1, 1), 1),
    ],
)
def test_rows_join_until_a_limit_is_reached_and_the_first_always_does(budget, joined):
    rows = [Row([first] * 4, growth=6) for first in range(9)]
    assert len(plan_shared_step([], EMPTY, rows, budget).paths) == joined


def test_a_shared_prefix_longer_than_the_budget_does_not_keep_rows_apart():
    prefix = [0] * 500
    rows = [Row([*prefix, last], growth=9) for last in range(5)]
    assert len(plan_shared_step([], Placed(prefix, list(range(500))), rows, ROOMY).paths) == 5


@settings(deadline=None)
@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 1), min_size=1, max_size=7), st.integers(1, 7), st.integers(0, 3)),
        max_size=12,
    ),
    st.builds(Budget, st.integers(1, 5), st.integers(1, 12), st.integers(1, 30)),
)
def test_each_path_always_holds_its_own_text_and_its_logits_are_fresh(shapes, budget):
    waiting = sorted(Row(tokens, min(reads, len(tokens)), growth) for tokens, reads, growth in shapes)
    running, latest, cache = [], EMPTY, {}
    while waiting or running:
        step = plan_shared_step(running, latest, waiting, budget)
        joined = len(step.paths) - len(running)
        rows, waiting, latest = [row for row, _ in running] + waiting[:joined], waiting[joined:], step.latest
        assert 0 < len(rows) <= budget.rows
        for feed in step.feeds:
            before = step.paths[feed.row][: feed.position]
            cache[feed.slot] = [*(cache[slot][-1] for slot in before), feed.token]
        running = []
        for row, path in zip(rows, step.paths, strict=True):
            assert [cache[slot] for slot in path] == [row.tokens[: at + 1] for at in range(len(row.tokens))]
            assert set(path[-row.reads :]) <= {feed.slot for feed in step.feeds}
            if row.growth:
                running.append((Row([*row.tokens, len(running)], 1, row.growth - 1), path))


@pytest.mark.parametrize(
    ("lengths", "growth", "pads", "size"),
    [
        ([10, 10, 9, 9, 9], 0, True, 3),
        ([10, 10, 9, 9, 9], 0, False, 2),
        ([10, 10, 9, 9, 9], 5, True, 4),
        ([99, 1], 0, True, 1),
        ([1] * 9, 0, True, 6),
    ],
)
def test_a_plain_batch_counts_its_padding_and_what_it_will_generate(lengths, growth, pads, size):
    rows = [Row([0] * length, growth=growth) for length in lengths]
    assert plain_batch_size(rows, Budget(rows=6, fed=30, held=60), pads=pads) == size
