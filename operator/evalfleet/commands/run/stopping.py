"""Stops a run that does not own its process, and so cannot take the signals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stopper:
    """It takes no lock, so that a signal handler may call `stop` as well as any thread."""

    def __init__(self) -> None:
        self._is_asked = False
        self._handler: Callable[[], object] | None = None

    def stop(self) -> None:
        self._is_asked = True
        if handler := self._handler:
            handler()

    @contextmanager
    def calling(self, handler: Callable[[], object]) -> Iterator[None]:
        """A request that came before the block counts too."""
        self._handler = handler
        try:
            if self._is_asked:
                handler()
            yield
        finally:
            self._handler = None
