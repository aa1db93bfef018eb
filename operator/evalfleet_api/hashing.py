"""The canonical hash of a value. Stored keys depend on it, so it must never change."""

import hashlib
import json
from collections.abc import Callable, Sequence

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def digest(value: object) -> str:
    return hashlib.sha256(_canonical(value).encode()).hexdigest()


def digests_after(start: Sequence[object]) -> Callable[[object], str]:
    """Returns a function that computes `digest([*start, last])`, but hashes `start` only once."""
    begun = hashlib.sha256(_canonical([*start, 0]).removesuffix("0]").encode())

    def finish(last: object) -> str:
        whole = begun.copy()
        whole.update(f"{_canonical(last)}]".encode())
        return whole.hexdigest()

    return finish
