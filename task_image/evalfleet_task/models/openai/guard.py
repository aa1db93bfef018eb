"""A wrapper that runs a server, and kills all its descendants when the server or the task ends.

Its input is a pipe from the task. A byte on the pipe stops the server gracefully. The pipe's end, which comes
however the task has died, kills it. This file is run by its path, and imports nothing from evalfleet.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

# This is less than any runner's grace period for the task itself.
_GRACE_SECONDS = 5
_LOOK_SECONDS = 0.1
_PR_SET_CHILD_SUBREAPER = 36


def main(command: list[str]) -> int:
    # Adopt orphans, so that none escapes by leaving its parent or its process group.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    while server.poll() is None and not select.select([0], [], [], _LOOK_SECONDS)[0]:
        pass
    if server.poll() is None and os.read(0, 1):
        _signal_all(server.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            server.wait(_GRACE_SECONDS)
    _signal_all(server.pid, signal.SIGKILL)
    code = server.wait()
    while _signal_all(server.pid, signal.SIGKILL):
        time.sleep(_LOOK_SECONDS / 10)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    return code if code >= 0 else 128 - code


def _signal_all(group: int, number: int) -> bool:
    """Returns whether any descendant got the signal. Without /proc, only the server's group is known."""
    with suppress(OSError):
        os.killpg(group, number)
    reached = False
    for pid in _descendants():
        with suppress(OSError):
            os.kill(pid, number)
            reached = True
    return reached


def _descendants() -> list[int]:
    """Includes zombies, since a process whose first thread has ended shows as one and may have children."""
    children: dict[int, list[int]] = {}
    for file in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, parent = (file / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            children.setdefault(int(parent), []).append(int(file.name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
