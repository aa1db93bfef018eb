"""An event loop whose clock jumps to the next timer, so that a test can cover minutes without waiting."""

import asyncio
import selectors
from functools import wraps

# Time passes even when nothing waits, as it does on a real clock.
_LEAST_STEP = 1e-6


class _Selector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "the test waits for something that no timer will bring about"
        self.now += max(timeout, _LEAST_STEP)
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = _Selector()
        super().__init__(self.clock)

    def time(self):
        return self.clock.now


def in_virtual_time(test):
    """Runs a coroutine test on such a loop. The test must not wait for sockets, threads or processes."""

    @wraps(test)
    def run(*arguments, **fixtures):
        with asyncio.Runner(loop_factory=_Loop) as runner:
            runner.run(test(*arguments, **fixtures))

    return run


def now():
    return asyncio.get_running_loop().time()


def freeze_for(seconds):
    """Lets time pass while nothing runs, as when a process is stopped and continued."""
    asyncio.get_running_loop().clock.now += seconds
