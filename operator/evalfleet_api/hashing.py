"""The one way in which values are hashed. Stored keys depend on it, so it never changes."""

import hashlib
import json


def digest(value: object) -> str:
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()
