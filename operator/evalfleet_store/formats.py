"""Tells a newer release's file from a damaged one. Only a damaged file may be skipped or replaced.

Records and answers carry a `formatVersion`. A plan's lists take theirs from `plan.json`, a result's rows from
its totals, and the directory layout from `experiment.json` or `station.json`.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from evalfleet_api.errors import PermanentError
from evalfleet_api.hashing import digest
from evalfleet_store.storage import Storage

CHECKSUM = "checksum"


class DamagedError(PermanentError):
    """No release could read the file."""


def with_checksum(record: Mapping[str, Any]) -> dict[str, Any]:
    """Detects corruption, not forgery. It covers the values, so spacing and escapes may change."""
    fields = {name: value for name, value in record.items() if name != CHECKSUM}
    return fields | {CHECKSUM: digest(fields)[:16]}


def is_intact(record: Mapping[str, Any]) -> bool:
    return bool(record.get(CHECKSUM) == with_checksum(record)[CHECKSUM])


def newer_format(storage: Storage, path: str) -> PermanentError:
    return PermanentError(f"{storage.location}/{path} was written by a newer evalfleet; upgrade this one")


def is_newer(error: ValidationError) -> bool:
    """Whether validation failed on the version of any nested record, or on an unknown field of a spec."""
    return any(
        problem["type"] == "extra_forbidden"
        or (problem["loc"][-1:] == ("formatVersion",) and isinstance(problem["input"], int))
        for problem in error.errors()
    )
