"""A run's status: its counts, and the sentence that says what is happening."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from evalfleet.control.controllers.gate_status import gate_conditions
from evalfleet.control.controllers.readiness import readiness_conditions
from evalfleet.control.controllers.schedule import Schedule
from evalfleet.control.controllers.task_decisions import EXPERIMENT_IN_USE
from evalfleet_api.evalrun import (
    MAX_STATUS_SCORES,
    EvalRun,
    EvalRunStatus,
    RequestCounts,
    RunPhase,
    TaskCounts,
)
from evalfleet_api.evaltask import EvalTask
from evalfleet_api.gates import MAX_GATES, gates_in_brief
from evalfleet_api.meta import MAX_MESSAGE_LENGTH, outcome_conditions
from evalfleet_api.reports import SummaryReport
from evalfleet_api.summary import foremost
from evalfleet_api.text import count, one_line, printable

_MAX_WARNINGS = 50
_MAX_PROBLEMS = 5


def settle(run: EvalRun, now: datetime, **changes: Any) -> EvalRunStatus:
    """The run's status with some fields changed, and conditions that agree with it."""
    status = run.status.model_copy(update=changes)
    message = printable(status.message or "")[:MAX_MESSAGE_LENGTH]
    conditions = outcome_conditions(
        status.conditions,
        succeeded=status.phase == "Succeeded" if status.finished else None,
        reason=status.reason or "Planning",
        message=message,
        generation=run.metadata.generation,
        now=now,
    )
    ended = (status.completion_time or now.replace(microsecond=0)) if status.finished else None
    return status.model_copy(
        update={
            "message": message,
            "conditions": [
                *conditions,
                *readiness_conditions(run, status, now),
                *gate_conditions(run, status, now),
            ],
            "observed_generation": run.metadata.generation,
            "completion_time": ended,
        }
    )


def failed(run: EvalRun, reason: str, message: str, now: datetime, **changes: Any) -> EvalRunStatus:
    return settle(run, now, phase="Failed", reason=reason, message=message, **changes)


def failed_by(run: EvalRun, task: EvalTask, now: datetime, **changes: Any) -> EvalRunStatus:
    if task.status.reason in ("InvalidInput", EXPERIMENT_IN_USE):
        return failed(run, task.status.reason, task.status.message or "", now, **changes)
    return failed(run, f"{task.spec.stage}Failed", _about(task), now, **changes)


def waiting_for(run: EvalRun, phase: RunPhase, task: EvalTask | None, now: datetime) -> EvalRunStatus:
    if task is not None and task.status.in_trouble:
        return settle(run, now, phase=phase, reason=task.status.reason, message=_about(task))
    return settle(run, now, phase=phase, reason=phase, message="checking the datasets and pinning the models")


def suspended(run: EvalRun, tasks: Iterable[EvalTask], now: datetime) -> EvalRunStatus:
    stopping = sum(task.status.active for task in tasks)
    message = f"stopping {count(stopping, 'task')}" if stopping else "set suspend to false to go on"
    counted = run.status.tasks and run.status.tasks.model_copy(update={"running": stopping})
    reason = "Suspending" if stopping else "Suspended"
    return settle(run, now, phase="Suspended", reason=reason, message=message, tasks=counted)


def working(
    run: EvalRun, schedule: Schedule, tasks: Mapping[str, EvalTask], now: datetime, numbers: Mapping[str, Any]
) -> EvalRunStatus:
    def under_way(wanted: list[EvalTask]) -> bool:
        found = (tasks.get(task.metadata.name) for task in wanted)
        return any(task is None or not task.status.finished for task in found)

    if under_way([task for task in schedule.infer if not task.spec.judging]):
        phase = "Inferring"
    elif under_way([*schedule.infer, *schedule.eval]):
        # The judges' inference is part of grading.
        phase = "Evaluating"
    else:
        phase = "Summarizing"
    counted: TaskCounts = numbers["tasks"]
    reason = phase
    message = f"{counted.succeeded} of {count(counted.total, 'task')} done, {counted.running} running"
    troubled = sorted(
        (task for task in tasks.values() if task.status.in_trouble),
        key=lambda task: (task.status.finished, task.metadata.name),
    )
    if troubled:
        reason, message = troubled[0].status.reason or phase, f"{message}; {_about(troubled[0])}"
    elif schedule.report.problems:
        message += f"; {schedule.report.problems[0]}"
    warnings = _warnings(schedule.report.warnings)
    return settle(run, now, phase=phase, reason=reason, message=message, warnings=warnings, **numbers)


def summarized(
    run: EvalRun,
    schedule: Schedule,
    tasks: Mapping[str, EvalTask],
    report: SummaryReport,
    now: datetime,
    numbers: Mapping[str, Any],
) -> EvalRunStatus:
    summary = report.summary
    changes = {
        "scores": foremost(summary.scores, MAX_STATUS_SCORES, beside=summary.gates),
        "gates": summary.gates[:MAX_GATES],
        "summary": report.file and one_line(report.file, 200),
        "warnings": _warnings(summary.warnings),
        **numbers,
    }
    if summary.complete and report.unpublished:
        message = f"{report.unpublished}. Mend that and continue the experiment, which asks nothing again"
        return failed(run, "NotPublished", message, now, **changes)
    if summary.complete:
        made = (
            count(len(summary.scores) + report.scores_left_out, "score") if report.file else "every answer is"
        )
        message = f"{made} in {run.status.directory}"
        message += f"; {gates_in_brief(summary.gates)}" if summary.gates else ""
        return settle(run, now, phase="Succeeded", reason="Succeeded", message=message, **changes)
    # Causes come first: the summary only knows that answers are missing.
    broken = sorted((task for task in tasks.values() if task.status.phase == "Failed"), key=_order)
    causes = {(task.spec.model, task.status.message): _about(task) for task in broken}
    problems = [*schedule.report.problems, *causes.values()] or summary.problems
    more = [f"and {len(problems) - _MAX_PROBLEMS} more"] if len(problems) > _MAX_PROBLEMS else []
    head = f"no score for {len(summary.problems)} of {count(len(schedule.report.pairs), 'evaluation')}"
    lines = [one_line(problem, 700) for problem in problems[:_MAX_PROBLEMS]]
    return failed(run, "Incomplete", f"{head}: {'; '.join(lines + more)}", now, **changes)


def counts(run: EvalRun, schedule: Schedule, tasks: Mapping[str, EvalTask]) -> dict[str, Any]:
    """The status fields that count requests and tasks."""
    total = sum(pair.requests for pair in schedule.asked)
    reused = total - sum(pair.pending_requests for pair in schedule.asked)
    states = (task.status.state for task in tasks.values() if task.spec.stage == "Infer")
    done = min(total, reused + sum(state.done for state in states if state))
    # A task that is made again has not counted its answers yet, but none is lost.
    done = max(done, run.status.requests.done if run.status.requests else 0)
    phases = Counter(task.status.phase for task in tasks.values())
    return {
        "progress": f"{done}/{total}",
        "requests": RequestCounts(total=total, reused=reused, done=done),
        "tasks": TaskCounts(
            total=1 + len(schedule.tasks),
            running=phases["Running"],
            succeeded=phases["Succeeded"],
            failed=phases["Failed"],
        ),
    }


def only_counts_differ(before: EvalRunStatus, after: EvalRunStatus) -> bool:
    """The message begins with the counts, and the conditions repeat it."""
    counted = {
        name: getattr(after, name) for name in ("progress", "requests", "tasks", "message", "conditions")
    }
    old, new = ((status.message or "").partition("; ")[2] for status in (before, after))
    return (
        after.phase in ("Inferring", "Evaluating")
        and old == new
        and before.model_copy(update=counted) == after
    )


def _order(task: EvalTask) -> tuple[bool, int]:
    return task.spec.stage != "Infer", task.spec.position


def _about(task: EvalTask) -> str:
    subject = f"{task.spec.stage} of {task.spec.model}" if task.spec.model else task.spec.stage
    return f"{subject} (task {task.metadata.name}): {task.status.message}"


def _warnings(warnings: list[str]) -> list[str]:
    return [one_line(warning, 500) for warning in warnings[:_MAX_WARNINGS]]
