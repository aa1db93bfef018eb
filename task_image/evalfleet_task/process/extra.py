"""The optional parts of an install: `task` for local models and the Hub, and `lm-eval`."""

import shlex
import sys


def how_to_install(extra: str = "task") -> str:
    """The command names this Python, since any other pip would look for evalfleet in its index."""
    return shlex.join([sys.executable, "-m", "pip", "install", f"evalfleet[{extra}]"])
