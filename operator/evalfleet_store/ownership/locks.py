"""A file lock on a folder, which shows at once whether its owner is alive."""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalfleet_api.errors import InUseError
from evalfleet_api.text import one_line


@contextmanager
def own(directory: Path, name: str | None = None) -> Iterator[None]:
    """The kernel frees the lock when its process dies, so after `kill -9` the next run need not wait."""
    with (directory / ".lock").open("a+", encoding="utf-8", errors="replace") as file:
        try:
            _lock(file.fileno())
        except BlockingIOError:
            file.seek(0)
            owner = one_line(file.read(200), 200) or "another run"
            raise InUseError(f"{name or directory} is in use by {owner}; wait for it, or stop it") from None
        except OSError:
            # Some network file systems have no locks. The experiment's lease still protects it.
            pass
        with suppress(OSError):
            file.truncate(0)
            os.write(file.fileno(), f"process {os.getpid()} on {socket.gethostname()}".encode())
        yield


def is_owned(directory: Path) -> bool | None:
    """None if the file system cannot tell."""
    try:
        with (directory / ".lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    except OSError:
        return None
    return False


def _lock(descriptor: int) -> None:
    # Retry, because `is_owned` holds the lock for an instant.
    for _ in range(4):
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.05)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
