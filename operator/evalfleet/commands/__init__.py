"""The commands that people run: `evalfleet` and `kubectl board`."""

import sys
from contextlib import suppress

from evalfleet_api.text import printable


def say(text: str) -> None:
    """Prints to standard error. A closed terminal must not end the command."""
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)
