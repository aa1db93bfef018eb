"""Waiting for an object store that is away."""

import logging
import random
import time
from collections.abc import Callable
from typing import TypeVar

from evalfleet_api.errors import StoreAwayError, StoreError, StoreRefusedError
from evalfleet_api.text import duration
from evalfleet_store import interrupts

T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 4.0
# For an answer that is seldom an outage's: keys that were withdrawn look the same, and need a new process.
_DOUBT_SECONDS = 30
# Less than any runner gives a task between SIGTERM and SIGKILL.
_STOPPING_SECONDS = 6

log = logging.getLogger(__name__)
_troubles: dict[object, str] = {}


def trouble() -> str | None:
    """Why this process is waiting for a store, if it is."""
    return next(iter(_troubles.copy().values()), None)


class Patience:
    """Tries a request again for as long as one store's outage may last."""

    def __init__(self, seconds: float, *, at_first: float | None = None) -> None:
        """`at_first` holds until the store has answered once: till then, its address may be mistyped."""
        self._seconds = seconds
        self._at_first = seconds if at_first is None else min(seconds, at_first)
        self._has_answered = False
        # Then each request is tried once, or a task's last words would each wait as long again.
        self._has_given_up = False

    def insist(self, request: Callable[[], T]) -> T:
        began, pause, waiter = time.monotonic(), 0.1, object()
        try:
            while True:
                try:
                    result = request()
                except StoreError as error:
                    self._bear(error, time.monotonic() - began, waiter)
                    time.sleep(pause * random.uniform(0.5, 1))
                    pause = min(2 * pause, 1 if interrupts.stopping_for() else _LONGEST_PAUSE_SECONDS)
                    continue
                self._has_answered, self._has_given_up = True, False
                return result
        finally:
            _troubles.pop(waiter, None)

    def _bear(self, error: StoreError, waited: float, waiter: object) -> None:
        """Raises unless the request is to be tried again."""
        limit = self._seconds if self._has_answered else self._at_first
        if isinstance(error, StoreRefusedError):
            if not (error.may_pass and self._has_answered):
                raise error
            limit = min(limit, _DOUBT_SECONDS)
        if self._has_given_up or waited >= limit or interrupts.stopping_for() > _STOPPING_SECONDS:
            self._has_given_up = True
            remedy = "continue once it is back" if self._has_answered else "check the endpoint"
            raise StoreAwayError(f"{error}; gave up after {duration(waited)}; {remedy}") from error
        is_news = not _troubles
        _troubles[waiter] = words = f"{error}; trying again for up to {duration(limit)}"
        if is_news:
            log.warning("%s", words)
