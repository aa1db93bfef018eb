"""Builds a task's rows: the progress of each dataset, and why it is not moving."""

from datetime import datetime
from typing import Any

from evalfleet.commands.board.view import Kind, Row
from evalfleet_api.evaltask import EvalTask, EvalTaskStatus
from evalfleet_api.states import DatasetState

_WORKING = ("loading model", "inferencing", "evaluating")


def state_of(task: EvalTask, *, run_is_over: bool, falls_short: bool) -> str:
    """A task's state as the totals count it. A task that succeeded without a score is incomplete."""
    status = task.status
    if status.phase == "Running":
        return "stalled" if status.stalled else "running"
    if status.phase == "Succeeded":
        graded = status.state.datasets if status.state and task.spec.stage == "Eval" else ()
        return "incomplete" if falls_short or any(state.problem for state in graded) else "done"
    if status.phase == "Failed":
        return "failed"
    return "not run" if run_is_over else "waiting"


def rows_of(task: EvalTask, now: datetime, shortfall: str | None = None) -> list[Row]:
    spec, status = task.spec, task.status
    common: dict[str, Any] = {
        "stage": spec.stage,
        "gpus": spec.gpus,
        "runner": spec.runner.type,
    }
    if task.metadata.uid:
        common |= {"task": task.metadata.name, "attempt": status.attempt}
    own = _status_fields(status) | {"process": status.process}
    if not spec.shards:
        log = status.state.log if status.state else None
        name = f"{spec.stage}, round {spec.round}" if spec.round > 1 else spec.stage
        if shortfall:
            own |= {"kind": "trouble", "status": "incomplete", "reason": shortfall}
        return [Row(name=name, seconds=_task_seconds(status, now), log=log, **common, **own)]

    states = {state.name: state for state in status.state.datasets} if status.state else {}
    current_dataset = _current(list(spec.pairs.values()), states, status)
    rows = []
    for (model, dataset), key in spec.pairs.items():
        state = states.get(key)
        if spec.watched and status.finished and not (state and state.phase == "finish"):
            # An Eval task takes this dataset over, and has its own row.
            continue
        fields = own | _counts(state)
        if status.phase == "Succeeded" or (state and state.phase == "finish"):
            problem = state.problem if state else None
            word = "no score" if problem and spec.stage == "Eval" else "finish"
            fields |= {"kind": "finished", "status": word, "reason": problem}
        elif status.phase != "Running":
            fields["rate"] = None
        elif key == current_dataset or (state and state.phase in _WORKING and status.current_state):
            fields |= _working(state, status, now)
        elif state and state.phase == "failed" and status.current_state:
            fields |= {"kind": "trouble", "status": "failed", "reason": state.problem}
        else:
            fields |= {
                "kind": "waiting",
                "status": "not start",
                "reason": None,
                "process": None,
                "rate": None,
            }
        rows.append(
            Row(name=f"{spec.stage} {model}/{dataset}", model=model, dataset=dataset, **common, **fields)
        )
    return rows


def _status_fields(status: EvalTaskStatus) -> dict[str, Any]:
    kind, word, reason = _kind_word_and_reason(status)
    if status.attempt > 1 and not status.finished and status.reason != "Retrying":
        current = f"on attempt {status.attempt}" if status.active else None
        reason = "; ".join(filter(None, [reason, current, status.last_error]))
    return {"kind": kind, "status": word, "reason": reason}


def _kind_word_and_reason(status: EvalTaskStatus) -> tuple[Kind, str, str | None]:
    died = status.last_ending == "Died"
    if status.phase == "Succeeded":
        return "finished", "finish", None
    if status.phase == "Failed":
        return "trouble", "dead" if died and status.reason == "RetriesExhausted" else "failed", status.message
    if status.phase == "Waiting" and status.attempt > 1:
        return "trouble", "dead" if died else "retrying", status.message
    if status.in_trouble:
        word = "stalled" if status.stalled else "unknown" if status.phase == "Running" else "waiting"
        return "trouble", word, status.message
    if status.phase == "Waiting":
        return "waiting", "not start", status.message
    if status.phase == "Queued":
        return "running", "starting", None
    state = status.current_state
    word = "finishing" if status.message == "finish" else status.message or "starting"
    return "running", word, (state.trouble or state.note) if state else None


def _current(datasets: list[str], states: dict[str, DatasetState], status: EvalTaskStatus) -> str:
    """The dataset whose row shows the status of a running task."""
    phases = {name: states[name].phase if name in states else "not start" for name in datasets}
    over = ("finish", "failed") if status.current_state else ("finish",)
    working = (name for name, phase in phases.items() if phase in _WORKING)
    return next(working, None) or next((name for name in datasets if phases[name] not in over), "")


def _counts(state: DatasetState | None) -> dict[str, Any]:
    if state is None:
        return {}
    fields = {"done": state.done, "total": state.total, "log": state.log, "extra": state.extra}
    if state.phase == "not start":
        return fields
    return fields | {"rate": state.rate or None, "seconds": state.elapsed_seconds}


def _working(state: DatasetState | None, status: EvalTaskStatus, now: datetime) -> dict[str, Any]:
    if not (state and state.phase in _WORKING and status.current_state and status.state_time):
        return {"seconds": _task_seconds(status, now), "rate": None}
    # A state is not rewritten when only its clock moves, so add the time since it was read.
    seconds = state.elapsed_seconds + max(0, (now - status.state_time).total_seconds())
    return {"seconds": round(seconds, 1)} | ({"rate": None} if status.in_trouble else {})


def _task_seconds(status: EvalTaskStatus, now: datetime) -> float | None:
    if status.start_time is None:
        return None
    return round(max(0, ((status.completion_time or now) - status.start_time).total_seconds()), 1)
