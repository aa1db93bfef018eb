"""Telling a task that is stuck from one that is slow.

Only reads count: a task is stalled when two of them, far enough apart, show the same steps. So neither
a clock on another machine nor a controller that was away can make a healthy task look stalled.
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
class Vitals:
    # What changes whenever the work moves, and since when it has been the same.
    pulse: object
    pulse_since: float
    # The phase and the count, and since when the task has been at them.
    position: tuple[str, int] | None
    position_since: float
    # Since when the task has had trouble, and answered nothing.
    trouble_since: float
    # Whether it has been seen to get anywhere.
    has_moved: bool = False


@dataclass(frozen=True)
class Stall:
    message: str
    # It has lasted long enough for the attempt to be given up.
    overdue: bool = False


def examine(before: Vitals | None, output: Output, now: float) -> Vitals:
    state = output.state
    # Lines that push the records out of a log's tail are a sign of life too, and say nothing more.
    pulse = state.steps if state else output.last_line
    position = (state.phase, state.done) if state else before.position if before else None
    if before is None:
        return Vitals(pulse, now, position, now, now)
    still, stays = pulse == before.pulse, position == before.position
    stuck = stays and (state is None or state.trouble is not None)
    return Vitals(
        pulse=pulse,
        pulse_since=before.pulse_since if still else now,
        position=position,
        position_since=before.position_since if stays else now,
        trouble_since=before.trouble_since if stuck else now,
        has_moved=before.has_moved or not (still or stuck),
    )


def diagnose(vitals: Vitals, output: Output, now: float, runner: TaskRunner) -> Stall | None:
    """A time-out of 0 never gives up."""
    state, timeout = output.state, runner.stall_timeout_seconds
    least = _MISSED_RECORDS * record_interval(state.elapsed_seconds) if state else _START_SECONDS
    shown_after = max(least, min(_SHOWN_AFTER_SECONDS, timeout / 3) if timeout else _SHOWN_AFTER_SECONDS)
    silent, stayed = now - vitals.pulse_since, now - vitals.position_since
    if timeout and silent >= max(least, timeout):
        return Stall(f"it stalled, with no progress for {duration(silent)}", overdue=True)
    if state and state.phase not in COUNTED_PHASES and 0 < runner.load_timeout_seconds <= stayed:
        words = f"it was still {state.phase} after {duration(stayed)}, which loadTimeoutSeconds limits"
        return Stall(words, overdue=True)
    if silent >= shown_after:
        # The words stay the same while it lasts, so that a stall costs one write.
        then = (
            f"it is stopped after {duration(max(least, timeout))}" if timeout else "stallTimeoutSeconds is 0"
        )
        return Stall(f"no progress for over {duration(shown_after)}; {then}")
    if state and state.trouble and now - vitals.trouble_since >= shown_after:
        # The task has time-outs and retries of its own for this, and a new process would not help.
        return Stall(f"no answer for over {duration(shown_after)}: {state.trouble}")
    return None
