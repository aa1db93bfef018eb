"""Estimates the remaining time of a run's inference from the speeds seen so far."""

from collections import Counter
from collections.abc import Iterable, Sequence

from evalfleet_api.evaltask import EvalTask
from evalfleet_api.reports import PairReport

_Pairs = dict[tuple[str | None, str], PairReport]


def seconds_left(tasks: Sequence[EvalTask], reports: Iterable[PairReport]) -> float | None:
    """None while nothing is being answered. Loading models and grading are not counted.

    A dataset that has not begun is assumed to go at its model's tokens per second, or else at the run's.
    """
    pairs: _Pairs = {(pair.model, pair.dataset): pair for pair in reports}
    infer = [task for task in tasks if task.spec.stage == "Infer"]
    speeds = _token_speeds(infer, pairs)
    running = [task for task in infer if task.status.phase == "Running"]
    if not speeds or all(task.status.in_trouble for task in running):
        return None
    left = {
        task.metadata.name: _task_left(task, pairs, speeds.get(task.spec.model, speeds[None]))
        for task in infer
        if not task.status.finished
    }
    return round(max(sum(left.values()) / len(running), *left.values()), 1)


def _token_speeds(tasks: Sequence[EvalTask], pairs: _Pairs) -> dict[str | None, float]:
    """One task's tokens per second for each model, and under None for all models together."""
    tokens: Counter[str | None] = Counter()
    seconds: Counter[str | None] = Counter()
    for task in tasks:
        for state in task.status.state.datasets if task.status.state else ():
            pair = pairs.get((task.spec.model, state.name))
            if pair and state.rate and state.done:
                for model in (task.spec.model, None):
                    tokens.update({model: state.done * _tokens_each(pair)})
                    seconds.update({model: state.done / state.rate})
    return {model: tokens[model] / seconds[model] for model in tokens}


def _task_left(task: EvalTask, pairs: _Pairs, speed: float) -> float:
    states = {state.name: state for state in task.status.state.datasets} if task.status.state else {}
    left = 0.0
    for shard in task.spec.shards:
        pair = pairs.get((task.spec.model, shard.dataset))
        if pair and shard.dataset not in states:
            rows = (pair.pending_rows if shard.end is None else shard.end) - shard.start
            left += pair.pending_tokens * rows / max(1, pair.pending_rows) / speed
    for state in states.values():
        pair = pairs.get((task.spec.model, state.name))
        if pair and state.phase != "finish":
            left += max(0, state.total - state.done) / (state.rate or speed / _tokens_each(pair))
    return left


def _tokens_each(pair: PairReport) -> float:
    return max(1, pair.pending_tokens) / max(1, pair.pending_requests)
