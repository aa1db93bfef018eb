"""The `task` extra, which local models and the Hub need."""

import shlex
import sys


def how_to_install() -> str:
    """It names this Python: another's pip, which has no evalfleet, would look for one in its index."""
    return shlex.join([sys.executable, "-m", "pip", "install", "evalfleet[task]"])
