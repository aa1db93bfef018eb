"""The conditions Ready, Reconciling and Stalled, by which Flux and `helm --wait` judge a resource."""

from datetime import datetime

from evalfleet_api.evalrun import EvalRun, EvalRunStatus
from evalfleet_api.gates import gates_in_brief
from evalfleet_api.meta import Condition, Truth, condition


def readiness_conditions(run: EvalRun, status: EvalRunStatus, now: datetime) -> list[Condition]:
    """A suspended run has none of the three, so that a release does not wait for it."""
    reason, message = status.reason or "Planning", status.message or ""
    truths: dict[str, Truth]
    if status.phase == "Suspended":
        truths = {"Reconciling": "True"} if reason == "Suspending" else {}
    elif not status.finished:
        # The run's message is not used, since its changing counts would be written twice more.
        truths, message = {"Ready": "False", "Reconciling": "True"}, "the run has not ended"
    elif status.phase == "Failed":
        truths = {"Ready": "False", "Stalled": "True"}
    elif not all(gate.passed for gate in status.gates):
        truths = {"Ready": "False", "Stalled": "True"}
        reason, message = "GateFailed", gates_in_brief(status.gates)
    else:
        truths = {"Ready": "True"}
    return [
        condition(status.conditions, kind, truth, reason, message, run.metadata.generation, now)
        for kind, truth in truths.items()
    ]
