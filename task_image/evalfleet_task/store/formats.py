"""Telling a file of a newer release from a damaged one, which may be skipped or replaced.

Records and answers carry a `formatVersion`. A plan's lists take theirs from `plan.json`, a result's rows from
its totals, and the names and places of files from `experiment.json` or `station.json`.
"""

from pydantic import ValidationError

from evalfleet_api.errors import PermanentError
from evalfleet_task.store.storage import Storage


class DamagedError(PermanentError):
    """The file is of no use to any release."""


def newer_format(storage: Storage, path: str) -> PermanentError:
    return PermanentError(f"{storage.location}/{path} was written by a newer evalfleet; upgrade this one")


def is_newer(error: ValidationError) -> bool:
    """A record may hold others, each with its own version, and a spec, which refuses an unknown field."""
    return any(
        problem["type"] == "extra_forbidden"
        or (problem["loc"][-1:] == ("formatVersion",) and isinstance(problem["input"], int))
        for problem in error.errors()
    )
