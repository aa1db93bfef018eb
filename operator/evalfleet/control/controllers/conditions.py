"""A run's conditions: GatesPassed, and Ready, Reconciling and Stalled for Flux and `helm --wait`."""

from datetime import datetime

from evalfleet_api.evalrun import EvalRun, EvalRunStatus
from evalfleet_api.gates import GATES_PASSED, gates_in_brief
from evalfleet_api.meta import Condition, Truth, condition


def gate_conditions(run: EvalRun, status: EvalRunStatus, now: datetime) -> list[Condition]:
    if run.spec is None or not run.spec.gates:
        return []
    truth, reason, message = _verdict(status, gives_scores=run.spec.mode != "Infer")
    return [condition(status.conditions, GATES_PASSED, truth, reason, message, run.metadata.generation, now)]


def _verdict(status: EvalRunStatus, *, gives_scores: bool) -> tuple[Truth, str, str]:
    if not gives_scores:
        return "Unknown", "NotEvaluated", "mode Infer gives no scores"
    if not status.finished:
        return "Unknown", "Pending", "gates are evaluated when the run ends"
    if not status.gates:
        return "False", "NotEvaluated", "the run ended before its gates were evaluated"
    if all(gate.passed for gate in status.gates):
        return "True", "GatesPassed", gates_in_brief(status.gates)
    return "False", "GateFailed", gates_in_brief(status.gates)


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
