"""A lock for creating an object, on a server that has no conditional writes.

Each writer stores a claim named `<key>~claim-<random>`, and then lists the claims. Of two writers, the
later sees the earlier's claim. A writer that sees only its own holds the lock, and the others try again.
"""

import random
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from evalfleet_api.errors import StoreRefusedError

if TYPE_CHECKING:
    from evalfleet_store.s3.bucket import Bucket

# The lock is held for three requests, so a claim of this age belongs to a writer that was killed.
ABANDONED_SECONDS = 60.0
_MARK = "~claim-"
_NAME = re.compile(rf".*{_MARK}[0-9a-f]{{32}}", re.DOTALL)
_LONGEST_PAUSE_SECONDS = 2.0
_MOST_UNLISTED = 3


def is_claim(key: str) -> bool:
    return _NAME.fullmatch(key) is not None


@contextmanager
def lock(bucket: "Bucket", key: str) -> Iterator[None]:
    first_seen: dict[str, float] = {}
    pause, unlisted = 0.05, 0

    def live_claims() -> set[str]:
        found, now = set(bucket.keys(key + _MARK)), time.monotonic()
        live = {claim for claim in found if now - first_seen.setdefault(claim, now) < ABANDONED_SECONDS}
        for abandoned in found - live:
            with suppress(OSError):
                bucket.delete(abandoned)
        return live

    while unlisted < _MOST_UNLISTED:
        own = key + _MARK + secrets.token_hex(16)
        try:
            bucket.put(own, b"")
            claims = live_claims()
            if claims == {own}:
                yield
                return
        finally:
            with suppress(OSError):
                bucket.delete(own)
        unlisted += own not in claims
        while True:
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            time.sleep(random.uniform(0, pause))
            if not live_claims():
                break
    raise StoreRefusedError(
        f"{bucket.address(key)} cannot be created safely: its server has no conditional writes, and does not "
        "list what was just written; keep the work directory and the station in another store, or in a folder"
    )
