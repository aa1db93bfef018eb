"""Eval: grade one model's answers on some datasets."""

import logging

from evalfleet_store.plans import PlannedPair
from evalfleet_task.tasks.base import Task

log = logging.getLogger(__name__)


class EvalTask(Task):
    def _run(self) -> None:
        assert self.file.model is not None
        pairs = [self._plan.pair(self.file.model, dataset) for dataset in self.file.datasets]
        for pair in pairs:
            self.state_collector.dataset(pair.dataset).total = pair.rows * pair.repeats
        for pair in pairs:
            self._grade(pair, pair.dataset)

    def _grade(self, planned: PlannedPair, name: str) -> None:
        """`name` is the pair's name in state records."""
        pair = planned.pair
        progress = self.state_collector.dataset(name)
        progress.log = self._open_log(f"eval/{pair}")
        self.state_collector.update_task_state("evaluating", dataset=name)

        def count_line() -> None:
            progress.done += 1

        result = self._launch.grade(planned, count_line)
        outcomes = {name: number for name, number in result.scores[0].outcomes.items() if number}
        self.state_collector.update_task_state(dataset=name, extra=outcomes)
        progress.problem = result.problem
        progress.end("finish")
        log.info(
            "%s: %s",
            pair,
            result.problem or {score.metric: score.value for score in result.scores if score.subset is None},
        )
        self._log.done_with(progress.log)
