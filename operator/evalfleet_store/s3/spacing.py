"""A pause between changes to one object, for a server that orders versions by the second."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

# Of two changes within a second, Backblaze B2 may keep the first: a segment would stay empty.
DOMAINS = (".backblazeb2.com",)
_SECONDS = 1.1


class Spacing:
    def __init__(self, endpoint: str) -> None:
        self._seconds = _SECONDS if (urlsplit(endpoint).hostname or "").endswith(DOMAINS) else 0
        self._lock = threading.Lock()
        self._not_before: dict[str, float] = {}

    @contextmanager
    def changing(self, key: str) -> Iterator[None]:
        if (wait := self._not_before.get(key, 0) - time.monotonic()) > 0:
            time.sleep(wait)
        try:
            yield
        finally:
            with self._lock:
                now = time.monotonic()
                recent = {other: due for other, due in self._not_before.items() if due > now}
                self._not_before = recent | {key: now + self._seconds}
