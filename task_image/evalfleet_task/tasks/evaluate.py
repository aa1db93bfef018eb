"""Eval: grade one model's answers on some datasets."""

import logging
from contextlib import closing

from evalfleet_api.datasets import Dataset
from evalfleet_task.grading.lines import Grader
from evalfleet_task.grading.tally import Tally
from evalfleet_task.grading.verdicts import Verdicts
from evalfleet_task.models import thinking
from evalfleet_task.store import jsonl
from evalfleet_task.store.experiment import encode_document
from evalfleet_task.store.plans import PlannedPair, read_rows
from evalfleet_task.store.results import discard_totals, result_file, result_rows_file
from evalfleet_task.store.storage import write_bytes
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
        """`name` is the pair's in state records."""
        storage, pair = self._experiment.storage, planned.pair
        dataset = self._plan.spec.dataset(pair.dataset)
        progress = self.state_collector.dataset(name)
        progress.log = self._open_log(f"eval/{pair}")
        self.state_collector.update_task_state("evaluating", dataset=name)

        found, doubt = thinking.settle(self._answers(planned))
        grader = Grader(dataset, planned, found, self._failures(planned), self._verdicts(dataset))
        tally = Tally(dataset, planned)
        with closing(grader), storage.writer(result_rows_file(pair)) as file:
            for line in grader.lines(read_rows(storage, planned)):
                tally.add(line)
                file.write(jsonl.encode(line))
                progress.done += 1
            # The totals vouch for the rows, so the old ones go before the new rows appear.
            discard_totals(storage, pair)
        result = tally.result()
        warnings = [*result.warnings, *filter(None, [doubt]), *grader.warnings()]
        result = result.model_copy(update={"warnings": warnings})
        write_bytes(storage, result_file(pair), encode_document(result.document()))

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

    def _verdicts(self, dataset: Dataset) -> Verdicts | None:
        if dataset.judge is None:
            return None
        asked = self._judging.pair(dataset.judge, dataset.name)
        found, _ = thinking.settle(self._answers(asked))
        return Verdicts(
            dataset.judge, read_rows(self._experiment.storage, asked), found, self._failures(asked)
        )
