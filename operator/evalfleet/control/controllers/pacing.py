"""Taking turns to read and write progress, so that the cost is the same however many tasks run."""

import math

from evalfleet.control.resources.base import RunKey
from evalfleet.control.runners.base import Pace


class Turns:
    """Shared by all runs. With many attempts, each has its turn less often."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._last_turn = -math.inf
        # More than a second's turns, so that a pass that is a little late costs no attempt its turn.
        self._burst = 1 + 1.5 * pace.reads_per_second
        self._allowance = self._burst
        self._allowed_at = -math.inf

    def take(self, now: float, *, first: bool = False) -> float:
        """The time of an attempt's next read. Its first comes early, so that a short task shows progress."""
        beat = self._pace.interval_seconds / 2
        earliest = now + (beat if first else 2 * beat)
        turn = self._last_turn = max(earliest, self._last_turn + 1 / self._pace.reads_per_second)
        # Turns are rounded to a common beat, so that one pass serves several.
        return round(turn / beat) * beat if beat else turn

    def allow(self, now: float, wanted: int) -> int:
        """How many of the reads that are due may be made now: after an outage, all are due at once."""
        if now > self._allowed_at:
            earned = (now - self._allowed_at) * self._pace.reads_per_second
            self._allowance, self._allowed_at = min(self._burst, self._allowance + earned), now
        allowed = int(min(wanted, self._allowance))
        self._allowance -= allowed
        return allowed


class Line:
    """Runs that wait to do something of which there may be only so many a second, first come first served."""

    def __init__(self, per_second: float) -> None:
        self._spacing = 1 / per_second
        self._last_turn = -math.inf
        self._turns: dict[RunKey, float] = {}

    def wait(self, key: RunKey, now: float) -> float:
        """The seconds until the run's turn. It keeps its place until it leaves."""
        if key not in self._turns:
            self._turns[key] = self._last_turn = max(now, self._last_turn + self._spacing)
        return max(0, self._turns[key] - now)

    def leave(self, key: RunKey) -> None:
        self._turns.pop(key, None)
