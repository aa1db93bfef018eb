"""The second round's Plan: from the models' replies to the judges' requests."""

from collections.abc import Iterator

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import PermanentError
from evalfleet_api.reports import PlanReport
from evalfleet_store.plans import judging_plan, read_plan, read_rows, write_plan
from evalfleet_task.datasets import Example, Loaded
from evalfleet_task.planning import judging
from evalfleet_task.planning.judging import JudgingPlanner
from evalfleet_task.scorers.judge import JudgeScorer
from evalfleet_task.tasks.plan import Planning


class PlanJudgingTask(Planning):
    def _run(self) -> PlanReport:
        self.state_collector.update_task_state("planning")
        self._open_log("plan/judging")
        if read_plan(self._experiment, judging_plan(self.file.plan)) is None:
            write_plan(self._experiment, judging_plan(self.file.plan), self._plan_judges().plan())
        return self._told(self._judging.report)

    def _plan_judges(self) -> JudgingPlanner:
        # Groups and gates may name datasets that are not judged, and so are not in this plan.
        spec = self._plan.spec.model_copy(update={"summary_groups": None, "gates": None})
        judged = [dataset for dataset in spec.datasets if dataset.judge]
        datasets = [self._cases(dataset) for dataset in judged]
        planner = JudgingPlanner(
            spec, datasets, self._experiment, judging_plan(self.file.plan), self._station(spec)
        )
        for judge in spec.judges_at_work:
            prompter = self._open(judge, spec)
            if prompter.pin != self._plan.models[judge.name].pin:
                raise PermanentError(
                    f"the judge {judge.name} has changed since the run began; continue the experiment"
                )
            planner.add_model(
                judge, prompter, [dataset.name for dataset in judged if dataset.judge == judge.name]
            )
        return planner

    def _cases(self, dataset: Dataset) -> Loaded:
        scorer = JudgeScorer(dataset.effective_scorer)
        return judging.as_dataset(dataset, scorer, list(self._replies(dataset, scorer)))

    def _replies(self, dataset: Dataset, scorer: JudgeScorer) -> Iterator[Example]:
        for pair in self._plan.pairs:
            if pair.dataset == dataset.name:
                found = self._launch.answers_to_grade(pair)
                yield from judging.cases(scorer, pair.model, read_rows(self._experiment.storage, pair), found)
