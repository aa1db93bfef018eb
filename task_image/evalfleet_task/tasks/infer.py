"""Infer and InferConcurrent: ask one model the requests in some ranges of the plan."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from itertools import chain, islice

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.text import count
from evalfleet_api.work import Shard
from evalfleet_store import answers, signals
from evalfleet_store.experiment import PREDICTIONS, failures_folder, predictions_folder
from evalfleet_store.interrupts import stopping_for, uninterrupted
from evalfleet_store.plans import Plan, PlannedModel, PlannedPair, read_pending_keys, read_pending_rows
from evalfleet_store.requests import Failure, Reply
from evalfleet_store.results import discard_result
from evalfleet_task.grading.served import mixture
from evalfleet_task.models.base import Engine, RequestGroup, source_of
from evalfleet_task.models.kinds import open_engine
from evalfleet_task.tasks.base import Task, explain
from evalfleet_task.tasks.portions import portions

_LONGEST_BEAT_SECONDS = 5

log = logging.getLogger(__name__)


class InferTask(Task):
    """One dataset after another."""

    def _run(self) -> None:
        assert self.file.model is not None
        pairs = [self._round.pair(self.file.model, dataset) for dataset in self.file.datasets]
        self._problems: list[str] = []
        with ExitStack() as self._resources:
            if self._plan.spec.watches:
                seconds = min(_LONGEST_BEAT_SECONDS, self._plan.spec.heartbeat_timeout / 5)
                self._resources.enter_context(
                    signals.beating(self._experiment.storage, self.file.plan, seconds)
                )
            try:
                # Counted first, so that the board has every total.
                for pair in pairs[1:]:
                    self._unanswered(pair)
                # Closed before any row is called settled, since an answer may be on its way to storage.
                with ExitStack() as self._segments:
                    self._ask(self._lanes(pairs))
            except Exception as error:
                # A task that was told to stop is started again, whatever went wrong as it stopped.
                if isinstance(error, PermanentError) or not (self.file.will_retry or stopping_for()):
                    # The first error is the one to report.
                    with suppress(OSError, PermanentError):
                        self._give_up(pairs, explain(error))
                raise
            self._settle(pairs)
            if self._problems:
                # Each request has had its own retries, so another attempt at the task would add nothing.
                raise PermanentError("; ".join(self._problems))

    def _give_up(self, pairs: Sequence[PlannedPair], why: str) -> None:
        """So that the results and the summary say why a row was never asked."""
        for pair in pairs:
            known, folder = self._launch.failures(pair), failures_folder(self.file.plan, pair.pair)
            left = (key for key in self._unanswered(pair) if key not in known)
            with answers.SegmentWriter(self._experiment.storage, folder, self._model.identity) as file:
                file.write(Failure(key, "error", why) for key in left)
        self._settle(pairs)

    def _ask(self, lanes: Iterator[RequestGroup]) -> None:
        for lane in lanes:
            self._engine.run(source_of([lane]))

    @property
    def _round(self) -> Plan:
        return self._judging if self.file.judging else self._plan

    @cached_property
    def _model(self) -> PlannedModel:
        if self.file.model not in self._plan.models:
            raise InvalidInputError(f"model {self.file.model} was refused at planning")
        return self._plan.models[self.file.model]

    @cached_property
    def _engine(self) -> Engine:
        assert self.file.model is not None
        log.info("Loading %s", self.file.model)
        model = self._plan.spec.model(self.file.model)
        return self._resources.enter_context(
            closing(open_engine(model, self._model.pin, self._root, self.file.peers))
        )

    @cached_property
    def _served_as(self) -> set[str]:
        """What the endpoint has called the model in this experiment. A segment has one name."""
        storage = self._experiment.storage
        paths = answers.segments(storage, f"{PREDICTIONS}/{self.file.model}", self._model.identity)
        firsts = (answer for path in paths for answer in islice(answers.read_answers(storage, [path]), 1))
        return {answer.served_as for answer in firsts if answer.served_as}

    def _require_one_model(self, replies: Sequence[Reply]) -> None:
        """Before they are stored, so that the earlier model's answers stay of use."""
        assert self.file.model is not None
        names = {reply.served_as for reply in replies if not isinstance(reply, Failure) and reply.served_as}
        if names and (problem := mixture(self._plan.spec.model(self.file.model), self._served_as | names)):
            raise PermanentError(problem)
        if names:
            self._served_as.update(names)

    def _shards(self, pair: PlannedPair) -> list[Shard]:
        return [shard for shard in self.file.shards if shard.dataset == pair.dataset]

    def _unanswered(self, pair: PlannedPair) -> dict[str, None]:
        """The keys of the task's requests in their order, less those that an earlier attempt answered."""
        storage = self._experiment.storage
        keys = {key: None for shard in self._shards(pair) for key in read_pending_keys(storage, pair, shard)}
        progress = self.state_collector.dataset(pair.dataset)
        progress.total = len(keys)
        for answer in answers.read_answers(storage, answers.segments(storage, predictions_folder(pair.pair))):
            keys.pop(answer.key, None)
        progress.done = progress.total - len(keys)
        return keys

    def _lanes(self, pairs: Sequence[PlannedPair]) -> Iterator[RequestGroup]:
        """The model is loaded for the first dataset that needs it."""
        for pair in pairs:
            progress = self.state_collector.dataset(pair.dataset)
            progress.log = self._open_log(f"infer/{pair.pair}")
            # What an earlier attempt had rejected may be graded by now, and so must stay rejected.
            rejected = {
                key: item for key, item in self._launch.failures(pair).items() if item.kind == "rejected"
            }
            keys = self._unanswered(pair)
            failures = [rejected[key] for key in keys if key in rejected]
            for failure in failures:
                del keys[failure.key]
            log.info("%s: %d of %s are left to ask", pair.pair, len(keys), count(progress.total, "request"))
            if not keys:
                self._end(pair, failures)
                continue
            if "_engine" not in vars(self):
                self.state_collector.update_task_state("loading model", dataset=pair.dataset)
                _ = self._engine
            discard_result(self._experiment.storage, pair.pair)
            yield from self._lanes_of(pair, keys, failures)

    def _lanes_of(
        self, pair: PlannedPair, keys: dict[str, None], failures: list[Failure]
    ) -> Iterator[RequestGroup]:
        storage, identity = self._experiment.storage, self._model.identity
        progress = self.state_collector.dataset(pair.dataset)
        files = self._segments.enter_context(ExitStack())
        answered, unanswered = (
            files.enter_context(answers.SegmentWriter(storage, folder, identity))
            for folder in (predictions_folder(pair.pair), failures_folder(self.file.plan, pair.pair))
        )

        def enter() -> None:
            self._log.use(progress.log)
            if progress.phase in ("not start", "loading model"):
                self.state_collector.update_task_state("inferencing", dataset=pair.dataset)

        def deliver(replies: Sequence[Reply]) -> None:
            self._require_one_model(replies)
            failed = [reply for reply in replies if isinstance(reply, Failure)]
            with uninterrupted():
                answered.write(reply for reply in replies if not isinstance(reply, Failure))
                unanswered.write(failed)
                progress.done += len(replies) - len(failed)
                self.state_collector.count(replies)
            failures.extend(failed)
            for failure in failed:
                log.warning("Request %s: %s: %s", failure.key, failure.kind, failure.message)
            if progress.done + len(failures) == progress.total:
                # Closed first: whoever hears that the dataset is finished must find all of it.
                files.close()
                self._end(pair, failures)

        rows = (row for shard in self._shards(pair) for row in read_pending_rows(storage, pair, shard))
        return (RequestGroup(requests, deliver, progress.pulse, enter) for requests in portions(rows, keys))

    def _end(self, pair: PlannedPair, failures: Sequence[Failure]) -> None:
        progress = self.state_collector.dataset(pair.dataset)
        requests = count(progress.total, "request")
        errors = [failure for failure in failures if failure.kind == "error"]
        if errors:
            progress.problem = f"{len(errors):,} of {requests} failed ({errors[0].message})"
            self._problems.append(f"{pair.dataset}: {progress.problem}")
        elif failures:
            progress.problem = f"{count(len(failures), 'request')} rejected ({failures[0].message})"
        if not errors:
            # With an error, a later attempt at this task would ask again.
            self._settle([pair])
        progress.end("failed" if errors else "finish")
        log.info("%s: %d of %s are answered", pair.pair, progress.done, requests)
        self._log.done_with(progress.log)

    def _settle(self, pairs: Sequence[PlannedPair]) -> None:
        if self._plan.spec.watches:
            for pair in pairs:
                if self.state_collector.dataset(pair.dataset).phase == "finish":
                    # It was marked as it ended.
                    continue
                rows = self._round.report_of(pair).pending_rows
                signals.mark_settled(
                    self._experiment.storage, self.file.plan, pair.pair, self._shards(pair), rows
                )


class InferConcurrentTask(InferTask):
    """The next dataset starts while the last answers of one are awaited, so that an endpoint never idles."""

    def _ask(self, lanes: Iterator[RequestGroup]) -> None:
        if first := next(lanes, None):
            self._engine.run(source_of(chain([first], lanes)))
