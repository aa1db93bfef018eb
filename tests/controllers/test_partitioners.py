import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalfleet.partitioners import partition, spread
from evalfleet_api.stages import Partitioner
from support.shared import shared_file
from support.world import pair

TYPES = ("Naive", "NumWorker")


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
            pair(rows_of(item), item["name"], model, requests=rows_of(item) * (item["labels"] or 1))
            for item in given["datasets"]
        ]
        for task in partition(Partitioner(**arguments), pairs):
            tasks.append([(model, shard.dataset, shard.start, shard.end) for shard in task])
    return tasks


def vectors():
    document = json.loads(shared_file("reference/partition-vectors.json").read_text())
    (cases,) = (value for value in document.values() if isinstance(value, list))
    return [case for case in cases if case["input"]["partitioner"].removesuffix("Partitioner") in TYPES]


def test_clean_fresh_runs_are_cut_as_opencompass_cuts_them():
    compared = 0
    for case in vectors():
        given = case["input"]
        if (
            case["bug"]
            or given["existing_outputs"]
            or any("test_range" in item for item in given["datasets"])
        ):
            continue
        theirs = [[(c["model"], c["dataset"], c["start"], c["end"]) for c in task] for task in case["tasks"]]
        assert replay(case) == theirs, case["id"]
        compared += 1
    assert compared >= 15


sizes = st.lists(st.integers(0, 300), min_size=1, max_size=6)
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
)


def assert_covers(tasks, pairs):
    assert all(task and all(shard.start < shard.end for shard in task) for task in tasks)
    asked = [
        (shard.dataset, row) for task in tasks for shard in task for row in range(shard.start, shard.end)
    ]
    assert sorted(asked) == [(item.dataset, row) for item in pairs for row in range(item.pending_rows)]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(sizes, partitioners)
def test_every_pending_row_is_in_exactly_one_task_and_no_task_is_empty(sizes, partitioner):
    pairs = [pair(size, f"d{number}") for number, size in enumerate(sizes)]
    assert_covers(partition(partitioner, pairs), pairs)


@pytest.mark.parametrize("workers", [1, 3, 8])
def test_the_default_gives_each_worker_a_like_share_of_every_dataset(workers):
    pairs = [pair(1000, "a"), pair(30, "b")]
    tasks = partition(spread(workers, pairs), pairs)
    assert_covers(tasks, pairs)
    assert [[shard.dataset for shard in task] for task in tasks] == [["a", "b"]] * workers
