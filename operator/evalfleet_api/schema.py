"""The base classes and field types of every resource and message."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel
from pydantic.config import JsonDict

MAX_MODELS = 128
MAX_DATASETS = 256
MAX_PAIRS = 4096
# The spec reaches the Plan pod in an annotation, and a pod's annotations hold 256 KiB in total.
MAX_SPEC_BYTES = 200_000
MAX_NAME_BYTES = 200
MAX_TEMPLATE_LENGTH = 100_000


class Record(BaseModel):
    """Written by evalfleet. Unknown fields are skipped, so that a newer writer can add some."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        defer_build=True,
    )

    def dump(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def stored_bytes(self) -> int:
        """The size inside a resource. The API server escapes some characters, in six bytes each."""
        text = self.model_dump_json(exclude_none=True)
        return len(text.encode()) + 5 * sum(map(text.count, "<>&\u2028\u2029"))


class Settings(Record):
    """Written by a user. A misspelt field or a wrong type is refused, as the API server would."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def rules(*pairs: tuple[str, str]) -> JsonDict:
    """CEL rules with their messages. Python validators do not reach the CRD, so each needs a rule too."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}


def _fits_a_file_name(name: str) -> str:
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"a name takes at most {MAX_NAME_BYTES} bytes of UTF-8; shorten it")
    return name


def require_distinct(names: Iterable[str], kind: str) -> None:
    """Names become folders, and some file systems ignore case."""
    seen: set[str] = set()
    for name in names:
        if name.casefold() in seen:
            raise ValueError(f"two {kind}s are named {name!r}; give each a name of its own")
        seen.add(name.casefold())


NAME_PATTERN = r"^[\p{L}\p{N}][\p{L}\p{N}._+-]*$"
Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=100), AfterValidator(_fits_a_file_name)]
Line = Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00\r\n]*$")]
Template = Annotated[str, Field(max_length=MAX_TEMPLATE_LENGTH)]
# A value in Kubernetes' own schema. The API server checks it when the Job is created.
Native = Annotated[dict[str, Any], Field(json_schema_extra={"x-kubernetes-preserve-unknown-fields": True})]


def _as_json(value: dict[str, Any]) -> dict[str, Any]:
    try:
        # Keys become strings here, as they would on the way to a task.
        plain: dict[str, Any] = json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError("it holds a value that JSON lacks, such as a date; put that in quotes") from None
    return plain


JsonObject = Annotated[Native, AfterValidator(_as_json)]


def _experiment_as_typed(value: object) -> object:
    """YAML reads an unquoted 20260903_120000 as an integer, so the underscore is restored here."""
    if not isinstance(value, int) or isinstance(value, bool):
        return value
    digits = str(value)
    return f"{digits[:8]}_{digits[8:]}" if len(digits) == 14 else digits


ExperimentName = Annotated[
    Name, BeforeValidator(_experiment_as_typed), WithJsonSchema({"x-kubernetes-int-or-string": True})
]
