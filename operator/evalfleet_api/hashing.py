"""The one way in which values are hashed. Stored keys depend on it, so it never changes."""

import hashlib
import json
from collections.abc import Callable, Sequence

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def digest(value: object) -> str:
    return hashlib.sha256(_canonical(value).encode()).hexdigest()


def digests_after(start: Sequence[object]) -> Callable[[object], str]:
    """Gives `digest([*start, last])` for any `last`, and goes through `start` only once."""
    begun = hashlib.sha256(_canonical([*start, 0]).removesuffix("0]").encode())

    def finish(last: object) -> str:
        whole = begun.copy()
        whole.update(f"{_canonical(last)}]".encode())
        return whole.hexdigest()

    return finish
