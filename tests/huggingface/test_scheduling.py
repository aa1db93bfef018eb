"""Which rows are in a batch, what is fed, and what each token sees. None of it needs a model."""

from collections import deque
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalfleet_task.models.huggingface import tiles
from evalfleet_task.models.huggingface.sizing import Budget, common_prefix, plain_batch_size
from evalfleet_task.models.huggingface.tree import Tree

ROOMY = Budget(rows=100, fed=100, held=100)
BOUNDLESS = Budget(10**6, 10**6, 10**6)


@dataclass(eq=False)
class Row:
    tokens: list[int]
    reads: int = 1
    growth: int = 0

    def grow(self, token=1):
        self.tokens.append(token)
        self.growth -= 1


def fed(step):
    return [token for each in tiles.passes(step, BOUNDLESS) for token in each.tokens]


def after(tokens, budget=ROOMY):
    """A tree whose one row has come and gone."""
    tree = Tree(budget)
    tree.step(deque([Row(tokens)]))
    tree.release(tree.rows)
    return tree


def generate(rows, budget, lengths):
    """Runs each row for its length. Gives the size of each batch, the tokens fed and the slots used."""
    tree, waiting, left = Tree(budget), deque(rows), dict(zip(rows, lengths, strict=True))
    sizes, tokens = [], 0
    while waiting or tree.rows:
        tokens += len(fed(tree.step(waiting)))
        sizes.append(len(tree.rows))
        for row in tree.rows:
            row.grow()
            left[row] -= 1
        tree.release([row for row in tree.rows if not left[row]])
    return sizes, tokens, tree.size


@given(st.lists(st.integers(0, 1), max_size=9), st.lists(st.integers(0, 1), max_size=9))
def test_a_common_prefix_is_the_longest(first, second):
    size = common_prefix(first, second)
    assert size == max(n for n in range(min(len(first), len(second)) + 1) if first[:n] == second[:n])


def test_prefixes_are_fed_once_at_every_level():
    rows, tree = [Row([1, 2, 3, 4]), Row([1, 2, 3, 5]), Row([1, 2, 6]), Row([1, 2, 6])], Tree(ROOMY)
    assert fed(tree.step(deque(rows))) == [1, 2, 3, 4, 5, 6]
    assert [list(tree.slots(row)) for row in rows] == [[0, 1, 2, 3], [0, 1, 2, 4], [0, 1, 5], [0, 1, 5]]


def test_a_cached_token_is_fed_again_only_if_its_logits_are_needed():
    assert fed(after([1, 2, 3, 4]).step(deque([Row([1, 2, 3, 5], reads=2)]))) == [3, 5]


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
    tree = Tree(budget)
    tree.step(deque(Row([first] * 4, growth=6) for first in range(9)))
    assert len(tree.rows) == joined


def test_a_shared_prefix_longer_than_the_budget_does_not_keep_rows_apart():
    prefix = [0] * 500
    tree = after(prefix)
    tree.step(deque(Row([*prefix, last], growth=9) for last in range(5)))
    assert len(tree.rows) == 5


def test_prompts_longer_than_a_pass_still_generate_together():
    rows = [Row([first] * 30, growth=19) for first in range(5)]
    sizes, _, _ = generate(rows, Budget(rows=9, fed=10, held=1000), [20] * 5)
    assert max(sizes) == 5


def test_answers_that_use_all_their_tokens_stay_within_the_budget_and_are_never_fed_again():
    rows = [Row([first] * 10, growth=39) for first in range(50)]
    _, tokens, slots = generate(rows, Budget(rows=64, fed=500, held=300), [40] * 50)
    assert (tokens, slots <= 300) == (50 * 49, True)


def test_a_generous_max_tokens_does_not_keep_the_batch_small():
    rows = [Row([first] * 10, growth=999) for first in range(400)]
    sizes, tokens, _ = generate(
        rows, Budget(rows=64, fed=500, held=2500), [10 + row % 21 for row in range(400)]
    )
    # Reserving all of maxTokens would leave room for two.
    assert max(sizes) > 40
    assert tokens == sum(len(row.tokens) - 1 for row in rows)


def test_answers_that_turn_out_long_make_the_newest_wait_without_losing_a_token():
    lengths = [2] * 60 + [200] * 20
    rows = [Row([first] * 5, growth=199) for first in range(80)]
    _, tokens, slots = generate(rows, Budget(rows=64, fed=500, held=1000), lengths)
    assert [len(row.tokens) - 5 for row in rows] == lengths
    least = sum(len(row.tokens) - 1 for row in rows)
    assert least < tokens < 1.5 * least
    assert slots <= 1000


def seen_by_each(each):
    """The slots that each token of a pass attends to."""
    seen = {}
    for stack in each.stacks:
        for queries, places, keys, until in zip(*stack, strict=True):
            for query, place in zip(queries, places, strict=True):
                visible = [slot for at, slot in enumerate(keys) if at <= place < until[at]]
                assert visible, "padding too must see something, or the kernel yields NaN"
                seen.setdefault(query, visible)
    return [seen[query] for query in range(len(each.tokens))]


@pytest.mark.slow
@settings(deadline=None, max_examples=300)
@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 1), min_size=1, max_size=7), st.integers(1, 7), st.integers(0, 9)),
        max_size=14,
    ),
    st.builds(Budget, st.integers(1, 8), st.integers(1, 16), st.integers(1, 40)),
    st.tuples(st.integers(1, 5), st.integers(1, 5), st.integers(0, 6), st.integers(0, 9)),
    st.randoms(use_true_random=False),
)
def test_each_token_sees_exactly_its_own_text_and_logits_are_fresh(shapes, budget, limits, draw):
    # Rows that were put back wait out of order.
    shapes = sorted(shapes) if draw.random() < 0.7 else shapes
    waiting = deque(
        Row(tokens, 1 if more else min(reads, len(tokens)), more) for tokens, reads, more in shapes
    )
    tree, cache = Tree(budget), {}
    with pytest.MonkeyPatch.context() as patch:
        for name, limit in zip(
            ("_GROWING_QUERIES", "_JOINING_QUERIES", "_KEYS_BEYOND_LONGEST_ROW", "_CHEAP_PADDING"),
            limits,
            strict=True,
        ):
            patch.setattr(tiles, name, limit)
        while waiting or tree.rows:
            fresh = set()
            for each in tiles.passes(tree.step(waiting), budget):
                assert 0 < len(each.tokens) <= budget.fed
                for token, position, slot, seen in zip(*each[:3], seen_by_each(each), strict=True):
                    assert (len(seen), seen[-1]) == (position + 1, slot)
                    cache[slot] = [*(cache[before][-1] for before in seen[:-1]), token]
                assert all(set(stack.keys.ravel()) <= set(cache) for stack in each.stacks)
                fresh.update(each.slots)
            assert 0 < len(tree.rows) <= budget.rows
            for row in tree.rows:
                slots = tree.slots(row)
                assert [cache[slot] for slot in slots] == [
                    row.tokens[: n + 1] for n in range(len(row.tokens))
                ]
                assert set(slots[-row.reads :]) <= fresh
            ended = [row for row in tree.rows if not row.growth or draw.random() < 0.15]
            tree.release(ended)
            for row in tree.rows:
                row.grow(draw.randint(0, 1))
    # No slot is lost: a row with nothing in common can use them all.
    size = max(1, tree.size)
    tree.step(deque([Row([9] * size)]))
    assert tree.size == size


def stacks_of_next_tokens(prompts, budget=BOUNDLESS):
    tree = Tree(BOUNDLESS)
    tree.step(deque(Row(prompt, growth=5) for prompt in prompts))
    for row in tree.rows:
        row.grow()
    [each] = tiles.passes(tree.step(deque()), budget)
    return each.stacks


def test_the_work_of_attention_grows_with_the_batch_and_not_with_its_square():
    def work(count):
        stacks = stacks_of_next_tokens([0] * 200 + [row] * 300 for row in range(1, count + 1))
        return sum(stack.keys.size * stack.queries.shape[1] for stack in stacks)

    assert work(256) <= 4.1 * work(64)


def test_one_long_row_does_not_widen_the_tiles_of_the_others():
    stacks = stacks_of_next_tokens([row] * (100 if row else 30_000) for row in range(1000))
    assert sum(stack.keys.size for stack in stacks) < 1.2 * (30_000 + 999 * 100)


def test_no_more_keys_are_copied_at_once_than_the_cache_may_hold():
    prompts = ([0] * 4000 + [row] for row in range(1, 200))
    stacks = stacks_of_next_tokens(prompts, BOUNDLESS._replace(held=10_000))
    assert max(stack.keys.size for stack in stacks) <= 10_000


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
