"""Monitors a running program until it ends or exceeds a limit."""

import os
import select
import signal
import time
from contextlib import suppress

from . import seccomp, usage
from .job import CLOCK_FACTOR, MAX_OUTPUT, MAX_PROCESSES, Job, Status

_LOOK_EVERY = 0.1
_CHUNK = 2**16
# Standard input. The task holds the other end, which closes even if the task is killed.
_LIFELINE = 0


class Monitor:
    def __init__(self, job: Job, program: int, output: int, report: int, listener: int | None) -> None:
        self._job = job
        self._program = program
        self._pipes = (output, report)
        self._listener = listener
        self._written = 0
        self._may_start = MAX_PROCESSES - 1
        self._clock = 0.0
        self.exceeded: Status | None = None
        self.exit_code: int | None = None
        # The end of what was written to `report`.
        self.reported = b""

    def wait(self, wakeup: int) -> None:
        """`wakeup` receives signal numbers. Raises SystemExit if the task no longer wants a verdict."""
        poll = select.poll()
        for source in (_LIFELINE, wakeup, *self._pipes, self._listener):
            if source is not None:
                poll.register(source, select.POLLIN)
        looked = time.monotonic()
        while self.exceeded is None:
            self._reap()
            # After the program has ended, one more round drains the pipes.
            for source, event in poll.poll(1000 * _LOOK_EVERY if self.exit_code is None else 0):
                if source == _LIFELINE or (
                    source == wakeup and set(os.read(wakeup, _CHUNK)) - {signal.SIGCHLD}
                ):
                    raise SystemExit("it was told to stop")
                if source != wakeup and not (event & select.POLLIN and self._serve(source)):
                    poll.unregister(source)
            if self.exit_code is not None:
                self._check_totals()
                return
            if (passed := time.monotonic() - looked) >= _LOOK_EVERY:
                looked += passed
                # A long gap means that the whole job was suspended.
                self._clock += min(passed, 1)
                self._check_running()

    def _serve(self, source: int) -> bool:
        """Handles one readable source. Returns False at its end."""
        if source == self._listener:
            seccomp.answer(source, self._permit_start)
            return True
        data = os.read(source, _CHUNK)
        self._written += len(data)
        if source == self._pipes[1]:
            self.reported = (self.reported + data)[-_CHUNK:]
        if self._written > MAX_OUTPUT:
            self.exceeded = "output"
        return bool(data)

    def _permit_start(self) -> bool:
        if self._may_start <= 0:
            self._may_start = MAX_PROCESSES - sum(process.threads for process in usage.descendants())
        self._may_start -= 1
        if self._may_start < 0:
            self.exceeded = "processes"
        return self.exceeded is None

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._program:
                    self.exit_code = os.waitstatus_to_exitcode(ended[1])

    def _check_running(self) -> None:
        """Resource limits apply to each process separately, so this checks the totals."""
        family = usage.descendants()
        if sum(process.threads for process in family) > MAX_PROCESSES:
            self.exceeded = "processes"
        elif sum(process.memory for process in family) > self._job.memory:
            self.exceeded = "memory"
        elif self._clock - usage.seconds_queued(self._program) > CLOCK_FACTOR * self._job.seconds:
            self.exceeded = "timeout"
        else:
            self._check_totals(sum(process.seconds for process in family))

    def _check_totals(self, seconds_of_the_living: float = 0) -> None:
        # Up to a tenth of a second may have been spent on the lockdown.
        if seconds_of_the_living + usage.seconds_of_the_ended() > self._job.seconds + 0.1:
            self.exceeded = "timeout"
        elif usage.is_overfull(self._job.folder):
            self.exceeded = "files"
