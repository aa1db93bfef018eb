"""Rate limits for reading and writing progress, so that the cost does not grow with the number of tasks."""

import math

from evalfleet.control.resources.base import RunKey
from evalfleet.control.runners.base import Pace


class ReadSchedule:
    """Schedules the progress reads of all runs. The more attempts there are, the less often each is read."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._last_turn = -math.inf
        # The burst exceeds one second's reads, so that a slightly late pass skips no attempt.
        self._burst = 1 + 1.5 * pace.reads_per_second
        self._allowance = self._burst
        self._allowed_at = -math.inf

    def take(self, now: float, *, first: bool = False) -> float:
        """The time of an attempt's next read. The first comes early, so that short tasks show progress."""
        beat = self._pace.interval_seconds / 2
        earliest = now + (beat if first else 2 * beat)
        turn = self._last_turn = max(earliest, self._last_turn + 1 / self._pace.reads_per_second)
        # Times are rounded to a common tick, so that one pass makes several reads.
        return round(turn / beat) * beat if beat else turn

    def allow(self, now: float, wanted: int) -> int:
        """How many of the due reads may be made now. After an outage, all are due at once."""
        if now > self._allowed_at:
            earned = (now - self._allowed_at) * self._pace.reads_per_second
            self._allowance, self._allowed_at = min(self._burst, self._allowance + earned), now
        allowed = int(min(wanted, self._allowance))
        self._allowance -= allowed
        return allowed


class FifoLimiter:
    """Lets `per_second` runs proceed each second, first come first served."""

    def __init__(self, per_second: float) -> None:
        self._spacing = 1 / per_second
        self._last_turn = -math.inf
        self._turns: dict[RunKey, float] = {}

    def wait(self, key: RunKey, now: float) -> float:
        """The seconds that the run must still wait. It keeps its place until `leave` is called."""
        if key not in self._turns:
            self._turns[key] = self._last_turn = max(now, self._last_turn + self._spacing)
        return max(0, self._turns[key] - now)

    def leave(self, key: RunKey) -> None:
        self._turns.pop(key, None)
