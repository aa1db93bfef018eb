"""The values of `openAI.headers` reach a task in its environment. Only their hashes are stored."""

import json
import os
import re
from collections.abc import Iterable

from evalfleet_api.endpoints import OpenAI
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.hashing import digest

VARIABLE = "EVALFLEET_HEADER_VALUES"
_CONCEALED = re.compile(r"\*\*\*[0-9a-f]{16}")


def concealed(value: str) -> str:
    """Idempotent, so that a value and its stored form give a model the same identity."""
    return value if _CONCEALED.fullmatch(value) else f"***{digest(['header', value])[:16]}"


def revealed(name: str, value: str) -> str:
    if not _CONCEALED.fullmatch(value):
        return value
    for known in _in_environment():
        if concealed(known) == value and known != value:
            return known
    raise InvalidInputError(
        f"the value of the header {name} is not stored, and this task was not given it; "
        f"write it in the manifest, use headersFromEnv, or list it in {VARIABLE}"
    )


def values_of(endpoints: Iterable[OpenAI | None]) -> list[str]:
    return sorted({value for item in endpoints if item for value in (item.headers or {}).values()})


def as_variables(values: list[str] | None) -> dict[str, str]:
    # Kubernetes would expand $(NAME).
    return {VARIABLE: json.dumps(values).replace("$", "\\u0024")} if values else {}


def keep_in_environment(values: Iterable[str]) -> None:
    """Passes the values on to the tasks that this process runs or starts after its Plan."""
    os.environ.update(as_variables(sorted({*_in_environment(), *values})))


def _in_environment() -> list[str]:
    try:
        values = json.loads(os.environ.get(VARIABLE, "[]"))
    except ValueError:
        values = None
    if not (isinstance(values, list) and all(isinstance(value, str) for value in values)):
        raise InvalidInputError(f'{VARIABLE} must be a list of texts in JSON, such as ["one", "two"]')
    return values
