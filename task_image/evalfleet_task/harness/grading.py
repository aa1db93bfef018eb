"""Grading answers with a task's own filters and functions."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple


class Answered(NamedTuple):
    """One row with its answers."""

    # The row as the task's filters see it.
    row: Any
    # For each of its requests: the kind, and a response for each repeat.
    responses: Sequence[tuple[str, list[Any]]]


def apply_filters(task: Any, rows: Sequence[Answered]) -> list[dict[str, list[Any]]]:
    """For each row, by filter: one response for each request. A filter sees all of a task's rows at once."""
    from lm_eval.api.instance import Instance

    grouped = [
        [Instance(kind, row, (), place, resps=deepcopy(own)) for place, (kind, own) in enumerate(responses)]
        for row, responses in rows
    ]
    if instances := [instance for own in grouped for instance in own]:
        for pipeline in task._filters:
            pipeline.apply(instances)
    names = [pipeline.name for pipeline in task._filters]
    return [{name: [one.filtered_resps[name] for one in own] for name in names} for own in grouped]


def grade(task: Any, row: Any, filtered: Mapping[str, list[Any]]) -> dict[tuple[str, str], Any]:
    """Each value by its metric and filter, in the order of the task's file."""
    values = {}
    for name, responses in filtered.items():
        own = task.process_results(deepcopy(row), responses)
        order = {metric: place for place, metric in enumerate(task.aggregation())}
        for metric in sorted(own, key=lambda metric: order.get(metric, len(order))):
            values[metric, name] = own[metric]
    return values
