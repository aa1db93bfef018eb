"""Stall detection: telling a stuck task from a slow one.

A task is stalled only when two reads, far enough apart, show the same steps. So neither another machine's
clock nor a controller outage can make a healthy task look stalled.
"""

from dataclasses import dataclass

from evalfleet.control.runners.base import Output
from evalfleet_api.evaltask import TaskRunner
from evalfleet_api.states import COUNTED_PHASES, record_interval
from evalfleet_api.text import duration

_SHOWN_AFTER_SECONDS = 60
# Before its first record, a task may be importing its libraries from a slow disk.
_START_SECONDS = 300
_MISSED_RECORDS = 3


@dataclass(frozen=True)
class Liveness:
    # A value that changes whenever the work moves, and when it last changed.
    activity: object
    activity_since: float
    # The task's phase and count, and when they last changed.
    position: tuple[str, int] | None
    position_since: float
    # Since when the task has reported trouble without answering anything.
    trouble_since: float
    has_moved: bool = False


@dataclass(frozen=True)
class Stall:
    message: str
    # The stall has lasted long enough to give up the attempt.
    overdue: bool = False


def examine(before: Liveness | None, output: Output, now: float) -> Liveness:
    state = output.state
    # Log lines that push the state records out of the tail count as activity too.
    activity = state.steps if state else output.last_line
    position = (state.phase, state.done) if state else before.position if before else None
    if before is None:
        return Liveness(activity, now, position, now, now)
    still, stays = activity == before.activity, position == before.position
    stuck = stays and (state is None or state.trouble is not None)
    return Liveness(
        activity=activity,
        activity_since=before.activity_since if still else now,
        position=position,
        position_since=before.position_since if stays else now,
        trouble_since=before.trouble_since if stuck else now,
        has_moved=before.has_moved or not (still or stuck),
    )


def diagnose(liveness: Liveness, output: Output, now: float, runner: TaskRunner) -> Stall | None:
    """A timeout of 0 never gives up the attempt."""
    state, timeout = output.state, runner.stall_timeout_seconds
    least = _MISSED_RECORDS * record_interval(state.elapsed_seconds) if state else _START_SECONDS
    shown_after = max(least, min(_SHOWN_AFTER_SECONDS, timeout / 3) if timeout else _SHOWN_AFTER_SECONDS)
    silent, stayed = now - liveness.activity_since, now - liveness.position_since
    if timeout and silent >= max(least, timeout):
        return Stall(f"it stalled, with no progress for {duration(silent)}", overdue=True)
    if state and state.phase not in COUNTED_PHASES and 0 < runner.load_timeout_seconds <= stayed:
        words = f"it was still {state.phase} after {duration(stayed)}, which loadTimeoutSeconds limits"
        return Stall(words, overdue=True)
    if silent >= shown_after:
        # The message does not change during the stall, so that a stall costs one write.
        then = (
            f"it is stopped after {duration(max(least, timeout))}" if timeout else "stallTimeoutSeconds is 0"
        )
        return Stall(f"no progress for over {duration(shown_after)}; {then}")
    if state and state.trouble and now - liveness.trouble_since >= shown_after:
        # The task has its own timeouts and retries for this, and a restart would not help.
        return Stall(f"no answer for over {duration(shown_after)}: {state.trouble}")
    return None
