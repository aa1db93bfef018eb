"""The `task` extra, which local models and the Hub need."""

import shlex
import sys


def how_to_install() -> str:
    """The command names this Python, since any other pip would look for evalfleet in its index."""
    return shlex.join([sys.executable, "-m", "pip", "install", "evalfleet[task]"])
