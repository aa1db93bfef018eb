"""The tasks that a launch needs, with those that depend on how others end."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evaltask import EvalTask
from evalfleet_api.reports import PairReport, PlanReport, Report, unpack


@dataclass(frozen=True)
class Schedule:
    report: PlanReport
    infer: list[EvalTask]
    eval: list[EvalTask]
    summarize: EvalTask
    # With EvalWatch: the tasks that grade whatever a watcher leaves.
    in_reserve: Sequence[EvalTask] = ()
    judging: "Judging | None" = None
    # What the judges are asked, once that is planned.
    judge_pairs: Sequence[PairReport] = ()

    @property
    def tasks(self) -> list[EvalTask]:
        return [*self.infer, *([self.judging.plan] if self.judging else []), *self.eval, self.summarize]

    @property
    def asked(self) -> list[PairReport]:
        return [*self.report.pairs, *self.judge_pairs]

    def given(self, tasks: Collection[EvalTask]) -> "Schedule":
        """With the tasks that have turned out to be needed. Raises InvalidInputError for a damaged report."""
        return self._with_reserve(tasks)._with_judges(tasks)

    def _with_judges(self, tasks: Iterable[EvalTask]) -> "Schedule":
        plans = (task for task in tasks if task.spec.stage == "Plan" and task.spec.judging)
        plan = next(plans, None) if self.judging else None
        if self.judging is None or plan is None or not plan.status.finished:
            return self
        if plan.status.phase == "Failed":
            # The other datasets still get their summary.
            return replace(self, eval=[task for task in self.eval if not task.spec.judging])
        pairs, infer = self.judging.inference(plan)
        return replace(self, infer=[*self.infer, *infer], judge_pairs=pairs)

    def _with_reserve(self, tasks: Iterable[EvalTask]) -> "Schedule":
        if not self.in_reserve:
            return self
        left: set[tuple[str, str]] = set()
        for task in tasks:
            if task.spec.watched and task.status.finished:
                states = task.status.state.datasets if task.status.state else []
                graded = {state.name for state in states if state.phase == "finish"}
                left |= {pair for pair, name in task.spec.pairs.items() if name not in graded}
        needed = [task for task in self.in_reserve if not left.isdisjoint(task.spec.pairs)]
        return replace(self, eval=[*self.eval, *needed], in_reserve=())


class Judging:
    """The second round. Its Plan task says what the judges are asked, and so which tasks ask them."""

    def __init__(self, plan: EvalTask, cut: Callable[[PlanReport], list[EvalTask]]) -> None:
        self.plan = plan
        self._cut = cut
        self._known: dict[str, tuple[list[PairReport], list[EvalTask]]] = {}

    def inference(self, done: EvalTask) -> tuple[list[PairReport], list[EvalTask]]:
        if done.metadata.uid not in self._known:
            report = report_of(done, PlanReport)
            self._known = {done.metadata.uid: (report.pairs, self._cut(report))}
        return self._known[done.metadata.uid]


def report_of(task: EvalTask, kind: type[Report]) -> Report:
    state = task.status.state
    try:
        if state is None or state.report is None:
            raise ValueError("there is none")
        return unpack(state.report, kind)
    except ValueError as error:
        raise InvalidInputError(
            f"the report of task {task.metadata.name} cannot be read; check that the task image and the "
            f"operator are of the same release ({error})"
        ) from None
