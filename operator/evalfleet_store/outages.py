"""Retrying requests through an outage of an object store."""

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
# A refusal is retried only this long. It may come from revoked keys, which need a new process.
_DOUBT_SECONDS = 30
# This is less than any runner gives a task between SIGTERM and SIGKILL.
_STOPPING_SECONDS = 6

log = logging.getLogger(__name__)
_troubles: dict[object, str] = {}


def trouble() -> str | None:
    """Why this process is waiting for a store, if it is."""
    return next(iter(_troubles.copy().values()), None)


class Patience:
    """Retries one store's requests, with backoff, for as long as an outage may last."""

    def __init__(self, seconds: float, *, at_first: float | None = None) -> None:
        """`at_first` is the limit until the store's first answer, since its address may be mistyped."""
        self._seconds = seconds
        self._at_first = seconds if at_first is None else min(seconds, at_first)
        self._has_answered = False
        # After giving up, each request is tried once. Otherwise a task's last writes would each wait again.
        self._has_given_up = False

    def retry(self, request: Callable[[], T]) -> T:
        began, pause, waiter = time.monotonic(), 0.1, object()
        try:
            while True:
                try:
                    result = request()
                except StoreError as error:
                    self._raise_unless_retrying(error, time.monotonic() - began, waiter)
                    time.sleep(pause * random.uniform(0.5, 1))
                    pause = min(2 * pause, 1 if interrupts.stopping_for() else _LONGEST_PAUSE_SECONDS)
                    continue
                self._has_answered, self._has_given_up = True, False
                return result
        finally:
            _troubles.pop(waiter, None)

    def _raise_unless_retrying(self, error: StoreError, waited: float, waiter: object) -> None:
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
