import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalfleet.control.partitioners import partition, spread
from evalfleet_api.stages import Partitioner
from evalfleet_task.planning.balance import Pending, balance
from evalfleet_task.planning.costs import RowCost
from support.shared import shared_file
from support.world import pair

# OpenCompass charges ten times as much for datasets of certain names. Here a name decides nothing.
COST_BY_NAME = ("size-08", "size-09")


def rows_of(dataset):
    """OpenCompass's own syntax for a range of rows is `limit` here."""
    chosen = dataset.get("test_range")
    if chosen is None or isinstance(chosen, int):
        return chosen or dataset["size"]
    start, end = re.fullmatch(r"\[(\d*):(\d+)\]", chosen).groups()
    return int(end) - int(start or 0)


def replay(case):
    given = case["input"]
    arguments = {"type": given["partitioner"].removesuffix("Partitioner")} | given["args"]
    tasks = []
    for model in given["models"]:
        pairs = [
            pair(rows_of(item), item["name"], model, choices=item["labels"]) for item in given["datasets"]
        ]
        for task in partition(Partitioner(**arguments), pairs):
            tasks.append([(model, shard.dataset, shard.start, shard.end) for shard in task])
    return tasks


def vectors():
    document = json.loads(shared_file("reference/partition-vectors.json").read_text())
    (cases,) = (value for value in document.values() if isinstance(value, list))
    return cases


def test_clean_fresh_runs_are_cut_as_opencompass_cuts_them():
    clean = [case for case in vectors() if not (case["bug"] or case["input"]["existing_outputs"])]
    compared = [case for case in clean if case["id"] not in COST_BY_NAME]
    for case in compared:
        # Their ranges count from the start of the file, and ours from the first row that is used.
        skipped = {
            item["name"]: int(re.match(r"\[(\d*)", item.get("test_range", "["))[1] or 0)
            for item in case["input"]["datasets"]
        }
        theirs = [
            [
                (c["model"], c["dataset"], *(c[edge] - skipped[c["dataset"]] for edge in ("start", "end")))
                for c in task
            ]
            for task in case["tasks"]
        ]
        assert replay(case) == theirs, case["id"]
    assert len(compared) >= 25


def test_the_cases_that_opencompass_gets_wrong_lose_no_row_and_make_no_empty_task():
    bugs = [case for case in vectors() if case["bug"]]
    for case in bugs:
        given, tasks = case["input"], replay(case)
        asked = [
            (model, name, row)
            for task in tasks
            for model, name, start, end in task
            for row in range(start, end)
        ]
        wanted = [
            (model, item["name"], row)
            for model in given["models"]
            for item in given["datasets"]
            for row in range(rows_of(item))
        ]
        assert sorted(asked) == sorted(wanted), case["id"]
        assert all(task and all(start < end for *_, start, end in task) for task in tasks), case["id"]
    assert len(bugs) >= 10


sizes = st.lists(st.tuples(st.integers(0, 300), st.none() | st.integers(2, 5)), min_size=1, max_size=6)
argument = st.none() | st.integers(1, 40)
strategy = st.sampled_from([None, "heuristic", "split"])
partitioners = st.one_of(
    st.builds(Partitioner, type=st.just("Naive"), n=argument),
    st.builds(
        Partitioner,
        type=st.just("NumWorker"),
        num_worker=argument,
        num_split=argument,
        min_task_size=argument,
        strategy=strategy,
    ),
    st.builds(
        Partitioner,
        type=st.just("Size"),
        max_task_size=st.none() | st.integers(1, 5000),
        gen_task_coef=argument,
        strategy=strategy,
    ),
)


def assert_covers(tasks, pairs):
    assert all(task and all(shard.start < shard.end for shard in task) for task in tasks)
    asked = [
        (shard.dataset, row) for task in tasks for shard in task for row in range(shard.start, shard.end)
    ]
    assert sorted(asked) == sorted((item.dataset, row) for item in pairs for row in range(item.pending_rows))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(sizes, partitioners)
def test_every_pending_row_is_in_exactly_one_task_and_no_task_is_empty(sizes, partitioner):
    pairs = [pair(size, f"d{number}", choices=choices) for number, (size, choices) in enumerate(sizes)]
    assert_covers(partition(partitioner, pairs), pairs)


@pytest.mark.parametrize("workers", [1, 3, 8])
def test_the_default_gives_each_worker_a_like_share_of_every_dataset(workers):
    pairs = [pair(1000, "a"), pair(30, "b")]
    tasks = partition(spread(workers, pairs), pairs)
    assert_covers(tasks, pairs)
    assert [[shard.dataset for shard in task] for task in tasks] == [["a", "b"]] * workers


@st.composite
def costs(draw):
    """Rows in groups that share a prefix, of very different sizes."""
    rows = []
    for prefix, own, members in draw(
        st.lists(st.tuples(*(st.integers(1, top) for top in (900, 200, 12))), max_size=25)
    ):
        rows += [RowCost(prefix + own, 0, 0)] + [RowCost(own, prefix, prefix)] * (members - 1)
    return rows


def by_tokens(datasets, limit, strategy=None):
    pieces = balance(datasets, limit, combine=strategy != "split")
    pairs = [pair(len(item.rows), item.dataset, pieces=pieces[item.dataset]) for item in datasets]
    tasks = partition(Partitioner(type="Size", cost="Tokens", max_task_size=limit, strategy=strategy), pairs)
    assert_covers(tasks, pairs)
    return tasks


def load(task, datasets):
    rows = {item.dataset: item.rows for item in datasets}
    parts = (rows[shard.dataset][shard.start : shard.end] for shard in task)
    return sum(part[0].restart + sum(row.tokens for row in part) for part in parts)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.booleans(), costs()), min_size=1, max_size=4), st.integers(1, 30_000), strategy)
def test_cuts_by_tokens_cover_every_row_and_only_a_single_row_exceeds_the_limit(datasets, limit, strategy):
    datasets = [Pending(f"d{number}", generates, rows) for number, (generates, rows) in enumerate(datasets)]
    for task in by_tokens(datasets, limit, strategy):
        assert load(task, datasets) <= limit or sum(shard.end - shard.start for shard in task) == 1
        assert strategy != "split" or len(task) == 1


@pytest.mark.parametrize("seed", range(10))
def test_cuts_by_tokens_are_even_on_a_skewed_mix_and_fall_between_groups(seed):
    draw = random.Random(seed)
    passages = []
    for _ in range(120):
        prefix = draw.randint(300, 900)
        passages += [RowCost(prefix + 20, 0, 0)] + [RowCost(20, prefix, prefix)] * 4
    datasets = [
        Pending("passages", False, passages),
        Pending("growing", True, [RowCost(10 + row * row // 100, 0, 0) for row in range(300)]),
        Pending("few-shot", False, [RowCost(830, 0, 0)] + [RowCost(30, 800, 800)] * 9),
    ]
    tasks = by_tokens(datasets, draw.randint(15_000, 60_000))
    loads = [load(task, datasets) for task in tasks]
    assert max(loads) <= 1.1 * sum(loads) / len(loads)
    shards = [shard for task in tasks for shard in task]
    assert all(shard.start % 5 == 0 for shard in shards if shard.dataset == "passages")
    assert sum(shard.dataset == "few-shot" for shard in shards) == 1
