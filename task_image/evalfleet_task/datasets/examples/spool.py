"""A temporary file for the rows' cells, which would otherwise nearly double the memory that Plan holds."""

import os
import threading
from functools import cache
from tempfile import TemporaryFile
from typing import IO

_appending = threading.Lock()


def put(data: bytes) -> slice:
    """Returns where in the file it is."""
    with _appending:
        start = _file().tell()
        return slice(start, start + _file().write(data))


def get(where: slice) -> bytes:
    _file().flush()
    return os.pread(_file().fileno(), where.stop - where.start, where.start)


@cache
def _file() -> IO[bytes]:
    return TemporaryFile(prefix="evalfleet-cells-")
