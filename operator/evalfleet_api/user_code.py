"""How a manifest names a function or class in a Python file of the user's."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from evalfleet_api.schema import Settings
from evalfleet_api.storage import ResourceName

_REFERENCE = r"^[^\x00\r\n]+\.[pP][yY]:[^\x00\r\n :./()]+$"


class CodeReference(NamedTuple):
    file: str
    name: str


def code_reference(text: str | None) -> CodeReference | None:
    """None unless the text has the form `file.py:name`."""
    if text is None or not re.fullmatch(_REFERENCE, text):
        return None
    file, _, name = text.rpartition(":")
    return CodeReference(file, name)


def _names_a_function(text: str) -> str:
    if code_reference(text) is None:
        raise ValueError("name a Python file and a function in it, such as evals/ground.py:holds_its_ground")
    return text


ProgramReference = Annotated[
    str, Field(max_length=1024, json_schema_extra={"pattern": _REFERENCE}), AfterValidator(_names_a_function)
]


class Code(Settings):
    """More about the Python file that `program` or `scorer.name` names."""

    config_map: ResourceName | None = Field(
        None,
        description="The ConfigMap that has the file's name as a key. "
        "Default: the dataset's `configMap` if it has that key, and else the file is at that path.",
    )
    sha256: str | None = Field(
        None,
        max_length=64,
        pattern=r"^[0-9a-f]{64}$",
        description="The hash that the file must have, in UTF-8 with LF line ends. Plan fills it in.",
    )


class ProgramLimits(Settings):
    """When a row's program is stopped as one that never ends."""

    turns: int | None = Field(
        None, ge=1, le=10_000, description="How often one row's program may yield. Default: 100."
    )
    seconds: float | None = Field(
        None, gt=0, le=86_400, description="How long it may run between two yields. Default: 30."
    )
