"""Infer: ask one model the requests in some ranges of the plan."""

import logging
from collections.abc import Sequence
from functools import cached_property

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.text import count
from evalfleet_task.interrupts import uninterrupted
from evalfleet_task.models.base import Engine
from evalfleet_task.models.kinds import open_engine
from evalfleet_task.requests import Failure, Reply, Request
from evalfleet_task.results import discard_result
from evalfleet_task.store import answers
from evalfleet_task.store.experiment import failures_folder, predictions_folder
from evalfleet_task.store.plans import PlannedModel, PlannedPair, read_pending
from evalfleet_task.tasks.base import Task

log = logging.getLogger(__name__)


class InferTask(Task):
    def _run(self) -> None:
        assert self.file.model is not None
        pairs = [self._plan.pair(self.file.model, dataset) for dataset in self.file.datasets]
        # Counted first and read again later, so that only one dataset's prompts are ever in memory.
        for pair in pairs[1:]:
            self._unanswered(pair)
        problems = [problem for pair in pairs if (problem := self._infer(pair))]
        if problems:
            # Each request has had its own retries, so another attempt at the task would add nothing.
            raise PermanentError("; ".join(problems))

    @cached_property
    def _model(self) -> PlannedModel:
        if self.file.model not in self._plan.models:
            raise InvalidInputError(f"model {self.file.model} was refused at planning")
        return self._plan.models[self.file.model]

    @cached_property
    def _engine(self) -> Engine:
        assert self.file.model is not None
        log.info("Loading %s", self.file.model)
        return open_engine(
            self._plan.spec.model(self.file.model), self._model.pin, self._root, self.file.peers
        )

    def _unanswered(self, pair: PlannedPair) -> list[Request]:
        """The task's requests, less those that an earlier attempt answered."""
        storage = self._experiment.storage
        shards = (shard for shard in self.file.shards if shard.dataset == pair.dataset)
        requests = {
            request.key: request for shard in shards for request in read_pending(storage, pair, shard)
        }
        progress = self.state_collector.dataset(pair.dataset)
        progress.total = len(requests)
        for answer in answers.read_answers(storage, answers.segments(storage, predictions_folder(pair.pair))):
            requests.pop(answer.key, None)
        progress.done = progress.total - len(requests)
        return list(requests.values())

    def _infer(self, pair: PlannedPair) -> str | None:
        progress = self.state_collector.dataset(pair.dataset)
        progress.log = self._open_log(f"infer/{pair.pair}")
        requests = self._unanswered(pair)
        log.info("%s: %d of %s are left to ask", pair.pair, len(requests), count(progress.total, "request"))
        failures = self._ask(pair, requests) if requests else []
        errors = [failure for failure in failures if failure.kind == "error"]
        if errors:
            progress.problem = (
                f"{len(errors):,} of {count(progress.total, 'request')} failed ({errors[0].message})"
            )
        elif failures:
            progress.problem = f"{count(len(failures), 'request')} rejected ({failures[0].message})"
        progress.end("failed" if errors else "finish")
        log.info("%s: %d of %s are answered", pair.pair, progress.done, count(progress.total, "request"))
        return f"{pair.dataset}: {progress.problem}" if errors else None

    def _ask(self, pair: PlannedPair, requests: Sequence[Request]) -> list[Failure]:
        storage, identity = self._experiment.storage, self._model.identity
        progress = self.state_collector.dataset(pair.dataset)
        self.state_collector.update_task_state("loading model", dataset=pair.dataset)
        engine = self._engine
        engine.pulse = progress.pulse
        failures: list[Failure] = []
        discard_result(storage, pair.pair)

        def deliver(replies: Sequence[Reply]) -> None:
            failed = [reply for reply in replies if isinstance(reply, Failure)]
            with uninterrupted():
                answered.write(reply for reply in replies if not isinstance(reply, Failure))
                unanswered.write(failed)
                progress.done += len(replies) - len(failed)
                self.state_collector.count(replies)
            failures.extend(failed)
            for failure in failed:
                log.warning("Request %s: %s: %s", failure.key, failure.kind, failure.message)

        self.state_collector.update_task_state("inferencing", dataset=pair.dataset)
        with (
            answers.SegmentWriter(storage, predictions_folder(pair.pair), identity) as answered,
            answers.SegmentWriter(
                storage, failures_folder(self.file.plan, pair.pair), identity
            ) as unanswered,
        ):
            engine.answer(requests, deliver)
        return failures
