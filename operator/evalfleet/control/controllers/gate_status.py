"""The run's GatesPassed condition."""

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
