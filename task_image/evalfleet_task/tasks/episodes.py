"""Running many rows' programs at once in Infer, and handing their asks to the engines as they arise."""

import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial

from evalfleet_api.errors import PermanentError
from evalfleet_store import answers, turns
from evalfleet_store.experiment import Pair
from evalfleet_store.interrupts import uninterrupted
from evalfleet_store.plans import PlannedRow
from evalfleet_store.requests import Failure, Reply, Request
from evalfleet_store.rounds import planned_turns, turns_folder
from evalfleet_store.storage import Appender
from evalfleet_store.turns import KeyedAsk
from evalfleet_task.grading.launches import StoredLaunch
from evalfleet_task.models.base import Engine, RequestGroup
from evalfleet_task.planning.asks import Prepared, Requester
from evalfleet_task.programs import program_of
from evalfleet_task.programs.replay import Episode, Replay
from evalfleet_task.reporting.collector import DatasetProgress
from evalfleet_task.tasks.base import explain
from evalfleet_task.tasks.recording import Recorder

# This many rows fill any batch, while memory does not grow with the dataset.
MAX_IN_FLIGHT = 4096


class _ClosedError(Exception):
    """Ends an endpoint's engine once the task is over."""


class Episodes:
    """The programs of one dataset in one Infer task.

    Programs run on the main thread, where a signal can end one. So does a local model. Each endpoint has a
    thread, which stores its replies at once, so a slow program delays no request and loses no answer.
    """

    def __init__(
        self,
        launch: StoredLaunch,
        requester: Requester,
        *,
        model: str,
        engine_of: Callable[[str], Engine],
        recorders: Mapping[str, Recorder],
        progress: DatasetProgress,
        on_replies: Callable[[Sequence[Reply]], None],
        enter: Callable[[], None],
    ) -> None:
        """`recorders` are those of the task's model and of the endpoints that it may ask besides."""
        self._launch, self._program, self._requester = launch, program_of(requester.dataset), requester
        self._model, self._dataset = model, requester.dataset.name
        self._engine_of, self._recorders, self._enter = engine_of, recorders, enter
        self._progress, self._on_replies = progress, on_replies
        self._stored = cache(self._stored_replies)
        self._replay_of = cache(self._replay)
        self._files = ExitStack()
        self._turn_files: dict[str, Appender] = {}
        # The states of the turns that a Plan task has shared out among the models' tasks.
        self._planned: set[str] = set()
        self._planned_asks: set[str] = set()
        # The keys of the later turns that the progress has counted.
        self._unplanned: set[str] = set()
        self._prepared: list[Prepared] = []
        # By model and key: the episodes that wait for each request in flight.
        self._waiting: dict[tuple[str, str], list[Episode]] = {}
        self._in_flight: set[Episode] = set()
        self._unsent: defaultdict[str, list[Request]] = defaultdict(list)
        self._changed = threading.Condition()
        self._inbox: queue.SimpleQueue[tuple[str, Sequence[Reply]] | BaseException] = queue.SimpleQueue()
        self._threads: set[str] = set()
        self._is_closed = False
        self.faults: list[str] = []

    def run(self, rows: Iterator[tuple[str, PlannedRow]], planned_keys: Collection[str]) -> None:
        """`rows` come with their evaluated model. `planned_keys` are in the progress's total already."""
        self._rows, self._planned_keys = rows, planned_keys
        with self._files:
            self._files.callback(self._close)
            self._go_on()
            while self._waiting:
                if self._model not in self._threads and self._unsent.get(self._model):
                    self._engine_of(self._model).run(partial(self._take, self._model, self._deliver))
                else:
                    self._receive(self._inbox.get())
                    self._go_on()

    def _deliver(self, replies: Sequence[Reply]) -> None:
        with uninterrupted():
            self._recorders[self._model].write(self._dataset, replies)
        self._receive((self._model, replies))
        self._go_on()

    def _go_on(self) -> None:
        while not self._inbox.empty():
            self._receive(self._inbox.get())
        while len(self._in_flight) < MAX_IN_FLIGHT and (item := next(self._rows, None)):
            episode = Episode(self._replay_of(item[0]), item[1])
            self._advance(episode)
            self._count_stored(episode)

    def _count_stored(self, episode: Episode) -> None:
        """Counts the answers that an earlier attempt got after the row's last planned turn."""
        for step in reversed(episode.all_steps):
            if not step.asks or any(ask.key in self._planned_asks for ask in step.keyed):
                return
            for ask, reply in zip(step.keyed, step.replies, strict=True):
                if reply is not None and not isinstance(reply, Failure):
                    self._progress.done += self._count_unplanned(ask.key)

    def _count_unplanned(self, key: str) -> bool:
        if is_new := key not in self._unplanned:
            self._unplanned.add(key)
            self._progress.total += 1
            self._progress.unplanned += 1
        return is_new

    def _receive(self, message: tuple[str, Sequence[Reply]] | BaseException) -> None:
        if isinstance(message, BaseException):
            raise message
        model, replies = message
        self._on_replies(replies)
        self._stored(model).update((reply.key, reply) for reply in replies)
        for reply in replies:
            for episode in self._waiting.pop((model, reply.key)):
                if not any((ask.model, ask.key) in self._waiting for ask in episode.missing):
                    self._advance(episode)

    def _advance(self, episode: Episode) -> None:
        self._progress.stats.steps += 1
        self._in_flight.discard(episode)
        self._prepared = []
        episode.advance()
        if isinstance(episode.ending, tuple):
            self.faults.append(f"row {episode.row.index}: {episode.ending[1]}")
        # Recorded before they are asked, so that no stored answer lacks its turn.
        self._record(episode.replay)
        models = {self._model} if episode.state in self._planned else self._recorders.keys()
        if missing := {ask.key: ask for ask in episode.missing if ask.model in models}:
            self._in_flight.add(episode)
            self._ask(episode, missing)

    def _key_asks(self, episode: Episode) -> list[KeyedAsk] | None:
        if not self._recorders.keys() >= set(self._requester.models_of(episode)):
            return None
        self._prepared = self._requester.prepare(episode)
        return [one.keyed for one in self._prepared]

    def _ask(self, episode: Episode, missing: dict[str, KeyedAsk]) -> None:
        requests = {one.keyed.key: one.request for one in self._prepared}
        if not missing.keys() <= requests.keys():
            # The turn was recorded by Plan, or by an earlier attempt.
            models = {ask.model for ask in missing.values()}
            requests = {one.keyed.key: one.request for one in self._requester.prepare(episode, models)}
        for key, ask in missing.items():
            if (request := requests.get(key)) is None:
                raise PermanentError(
                    f"model {ask.model} renders a prompt otherwise here than where Plan ran; "
                    "give both stages the same image or packages"
                )
            if (ask.model, key) not in self._waiting:
                self._send(ask.model, request)
            self._waiting.setdefault((ask.model, key), []).append(episode)

    def _send(self, model: str, request: Request) -> None:
        if request.key not in self._planned_keys:
            self._count_unplanned(request.key)
        with self._changed:
            self._unsent[model].append(request)
            self._changed.notify_all()
        if model not in self._threads and self._launch.plan.spec.model(model).open_ai:
            if model == self._model:
                # The engine is opened on the main thread, so that a signal can stop a server's start.
                self._engine_of(model)
            self._threads.add(model)
            threading.Thread(target=self._serve, args=(model,), name=model, daemon=True).start()

    def _take(self, model: str, deliver: Callable[[Sequence[Reply]], None]) -> RequestGroup | None:
        with self._changed:
            requests = self._unsent.pop(model, None)
        enter = self._enter if model == self._model else lambda: None
        return RequestGroup(requests, deliver, self._progress.stats, enter) if requests else None

    def _serve(self, model: str) -> None:
        """Asks an endpoint. If that fails for good, its rows fail with the cause, and the others go on."""
        unanswered: set[str] = set()

        def take() -> RequestGroup | None:
            group = self._take(model, deliver)
            unanswered.update(request.key for request in (group.requests if group else ()))
            return group

        def deliver(replies: Sequence[Reply]) -> None:
            if self._is_closed:
                raise _ClosedError
            self._recorders[model].write(self._dataset, replies)
            unanswered.difference_update(reply.key for reply in replies)
            self._inbox.put((model, replies))

        problem = None
        try:
            while self._await_requests(model):
                try:
                    self._engine_of(model).run(take) if problem is None else take()
                except (PermanentError, ConnectionError) as error:
                    if model == self._model and not isinstance(error, PermanentError):
                        # The endpoint may be back by the task's next attempt.
                        raise
                    problem = explain(error)
                if problem is not None:
                    deliver([Failure(key, "error", problem) for key in unanswered])
        except Exception as error:
            self._inbox.put(error)

    def _await_requests(self, model: str) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._unsent.get(model))
        return not self._is_closed

    def _close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _replay(self, subject: str) -> Replay:
        launch, pair = self._launch, self._launch.plan.pair(subject, self._dataset)
        for turn in planned_turns(launch.experiment, launch.name, launch.plan, pair.pair):
            self._planned.add(turn.state)
            self._planned_asks.update(ask.key for ask in turn.asks)
        replay = launch.replay(pair, self._program)
        replay.stored, replay.key_asks = self._stored, self._key_asks
        return replay

    def _stored_replies(self, model: str) -> dict[str, Reply]:
        pair = Pair(model, self._dataset)
        return {**self._launch.rejections(pair), **self._launch.answers(pair)}

    def _record(self, replay: Replay) -> None:
        if not replay.added:
            return
        if replay.model not in self._turn_files:
            folder = turns_folder(self._launch.name, Pair(replay.model, self._dataset))
            file = self._launch.experiment.storage.appender(f"{folder}/{answers.segment_name('turns')}")
            self._turn_files[replay.model] = self._files.enter_context(closing(file))
        self._turn_files[replay.model].append(turns.encode(replay.added))
        replay.added.clear()
