"""The work queue: each run is reconciled by one worker at a time, however many events asked for it."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal

from evalfleet.control.resources.base import RunKey, StaleError, about

# Returns the seconds until the next pass, unless an event triggers one sooner.
Reconcile = Callable[[RunKey], Awaitable[float | None]]
# A conflict is a write based on a stale resource. It does not count as an error.
PassResult = Literal["ok", "conflict", "error"]

_LONGEST_BACKOFF_SECONDS = 30

log = logging.getLogger(__name__)


class WorkQueue:
    def __init__(self, retried: type[Exception] = Exception) -> None:
        """A pass that raises `retried` is retried with back-off. Any other exception ends `serve`."""
        self._retried = retried
        self._ready: asyncio.Queue[RunKey] = asyncio.Queue()
        self._wanted: set[RunKey] = set()
        self._busy: set[RunKey] = set()
        self._changed: set[RunKey] = set()
        self._timers: dict[RunKey, asyncio.TimerHandle] = {}
        self._failures: Counter[RunKey] = Counter()
        # Called after each pass with the run, the duration in seconds, and the result.
        self.on_pass: Callable[[RunKey, float, PassResult], None] = lambda *_: None

    @property
    def depth(self) -> int:
        return len(self._wanted)

    def add(self, key: RunKey) -> None:
        self._changed.add(key)
        self._want(key)

    def _want(self, key: RunKey) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._busy:
                self._ready.put_nowait(key)

    async def serve(self, reconcile: Reconcile, workers: int, on_timer: Reconcile | None = None) -> None:
        """Runs until cancelled. `on_timer` handles the passes that no event or failure triggered."""
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(workers):
                    group.create_task(self._work(reconcile, on_timer or reconcile))
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def _work(self, reconcile: Reconcile, on_timer: Reconcile) -> None:
        while True:
            key = await self._ready.get()
            self._wanted.discard(key)
            self._busy.add(key)
            has_cause = key in self._changed or key in self._failures
            self._changed.discard(key)
            delay = await self._attempt(reconcile if has_cause else on_timer, key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            if delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self._want, key)
            # A pass that never waits for I/O would otherwise starve the event loop.
            await asyncio.sleep(0)
            self._busy.discard(key)
            if key in self._wanted:
                self._ready.put_nowait(key)

    async def _attempt(self, reconcile: Reconcile, key: RunKey) -> float | None:
        began = time.monotonic()
        try:
            delay = await reconcile(key)
        except self._retried as error:
            self._failures[key] += 1
            stale = isinstance(error, StaleError)
            self.on_pass(key, time.monotonic() - began, "conflict" if stale else "error")
            if stale:
                log.debug("%s: %s", key, error, extra=about(key))
            else:
                log.warning("%s: %s", key, error, exc_info=not isinstance(error, OSError), extra=about(key))
            return min(0.1 * 2.0 ** min(self._failures[key], 16), _LONGEST_BACKOFF_SECONDS)
        self.on_pass(key, time.monotonic() - began, "ok")
        self._failures.pop(key, None)
        return delay


async def all_of(steps: Iterable[Awaitable[object]]) -> None:
    """Waits for every step before raising an error, so that no step runs on into the next pass."""
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
