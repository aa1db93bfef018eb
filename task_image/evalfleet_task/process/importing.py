"""Importing large libraries with the garbage collector paused, which is faster."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


def load(module: str) -> None:
    """Only the first call freezes anything, so a model that is opened later does not keep an earlier one."""
    if module not in sys.modules:
        with for_good():
            import_module(module)


@contextmanager
def for_good() -> Iterator[None]:
    """Exempts the block's objects from collection. Use it for imports, which last as long as the process.

    The collector would scan them again and again, which is a third of the time that torch and
    transformers take to import.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
