"""Computes the counter increments between a status and the one that replaces it."""

from evalfleet.control.monitoring import catalog
from evalfleet.control.monitoring.catalog import Tally
from evalfleet_api.evalrun import EvalRunStatus
from evalfleet_api.evaltask import EvalTask, EvalTaskStatus
from evalfleet_api.states import Usage

_USAGE = {
    "answered": (catalog.REQUESTS, "answered"),
    "rejected": (catalog.REQUESTS, "rejected"),
    "errors": (catalog.REQUESTS, "error"),
    "resent": (catalog.REQUESTS, "resent"),
    "prompt_tokens": (catalog.TOKENS, "prompt"),
    "output_tokens": (catalog.TOKENS, "output"),
}


def change(before: EvalRunStatus | EvalTaskStatus, after: EvalRunStatus | EvalTaskStatus) -> catalog.Change:
    return "progress" if (before.phase, before.reason) == (after.phase, after.reason) else "phase"


def of_task(before: EvalTaskStatus, after: EvalTaskStatus) -> Tally:
    tally = {}
    if after.state and after.state.usage:
        # Each attempt counts from zero.
        same_attempt = before.state and before.state.name == after.state.name
        counted = (before.state.usage if before.state and same_attempt else None) or Usage()
        for field, series in _USAGE.items():
            tally[series] = max(0, getattr(after.state.usage, field) - getattr(counted, field))
    if after.attempt > before.attempt and after.last_ending:
        tally[catalog.RETRIES, after.last_ending] = 1
    return tally


def stalls(before: EvalTaskStatus, after: EvalTaskStatus) -> bool:
    """Whether a stall begins. With a short timeout, an attempt ends before it shows as stalled."""
    given_up = (
        before.phase == "Running" and after.phase in ("Waiting", "Failed") and after.last_ending == "Stalled"
    )
    return not before.stalled and (after.stalled or given_up)


def seconds_queued(task: EvalTask, after: EvalTaskStatus) -> float | None:
    """How long the attempt was queued, if it has just begun to run. Back-off is not included."""
    before = task.status
    since = before.not_before or before.retry_time or task.metadata.creation_timestamp
    if before.start_time or after.start_time is None or since is None:
        return None
    # Start times are cut to whole seconds.
    return max(0.0, (after.start_time - since).total_seconds())
