"""The Kubernetes Events that a change of a run's status causes."""

from typing import NamedTuple, get_args

from evalfleet_api.evalrun import EvalRunStatus, RunPhase
from evalfleet_api.gates import gates_in_brief

_NO_TROUBLE = (*get_args(RunPhase), "Suspending", "Cancelling", "WaitingForQuota")


class Event(NamedTuple):
    reason: str
    message: str
    is_warning: bool = False


def events_for(before: EvalRunStatus, after: EvalRunStatus) -> list[Event]:
    """Events belong to the run, so a thousand tasks that fail in the same way cause only one."""
    found = []
    if after.launch and after.launch != before.launch:
        found.append(Event("Planning", f"launch {after.launch.number} begins"))
    elif before.phase == "Suspended" and after.phase != "Suspended":
        found.append(Event("Resumed", "the run goes on"))
    if after.requests and not before.requests:
        counts = f"{after.requests.total:,} requests, of which {after.requests.reused:,} are answered"
        found.append(Event("Planned", f"{counts}, in {after.directory}"))
    if (after.finished, after.reason) == (before.finished, before.reason):
        return found
    message = after.message or ""
    if after.phase == "Failed":
        found.append(Event("Failed", message, is_warning=True))
    elif after.reason in ("Succeeded", "Suspended", "WaitingForQuota"):
        found.append(Event(after.reason, message))
    elif after.reason and after.reason not in _NO_TROUBLE:
        found.append(Event(after.reason, message, is_warning=True))
    if after.phase == "Succeeded" and not all(gate.passed for gate in after.gates):
        found.append(Event("GateFailed", gates_in_brief(after.gates), is_warning=True))
    return found
