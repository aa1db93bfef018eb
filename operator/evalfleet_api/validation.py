"""Validation, with errors that name the field and the remedy."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schema import NAME_PATTERN
from evalfleet_api.text import one_line

_MAX_ERRORS = 10
_MAY_HOLD_KEYS = {"headers", "headersFromEnv", "apiKeyEnv", "env", "extraEnvs"}

Parsed = TypeVar("Parsed", bound=BaseModel)


def parse(kind: type[Parsed], data: object, *, at: str = "") -> Parsed:
    """Raises InvalidInputError, with a line for each problem."""
    try:
        # Only aliases are accepted, since the API server would not take max_tokens for maxTokens either.
        return kind.model_validate(data, by_name=False)
    except ValidationError as error:
        problems = [_describe(problem, kind, at) for problem in error.errors(include_url=False)]
        more = [f"and {len(problems) - _MAX_ERRORS} more"] if len(problems) > _MAX_ERRORS else []
        raise InvalidInputError("\n".join(problems[:_MAX_ERRORS] + more)) from None


def _describe(problem: ErrorDetails, kind: type[BaseModel], at: str) -> str:
    path = at + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    words = _words(problem, kind)
    return one_line(f"{path.lstrip('.')}: {words}" if path else words, 600)


def _words(problem: ErrorDetails, kind: type[BaseModel]) -> str:
    value, context = problem["input"], problem.get("ctx", {})
    match problem["type"]:
        case "missing":
            return "this field is required"
        case "extra_forbidden":
            known = _fields_at(kind, problem["loc"][:-1])
            close = get_close_matches(str(problem["loc"][-1]), known, n=1)
            return f"unknown field; {f'did you mean {close[0]}?' if close else 'use ' + ', '.join(known)}"
        case "value_error":
            return str(context["error"])
        case "model_type":
            return "expected fields, written as name: value"
        case "string_type" if isinstance(value, dict):
            return "expected text; put it in quotes, as YAML takes { for the start of a map"
        case "string_type" if isinstance(value, int | float):
            read = "a number or a truth value" if _MAY_HOLD_KEYS & {*problem["loc"]} else repr(value)
            return f"expected text, but YAML read {read}; put it in quotes"
        case "string_pattern_mismatch" if context["pattern"] == NAME_PATTERN:
            return f"{value!r} cannot be a name: use letters, digits and . _ + -, and start with no sign"
        case "literal_error":
            return f"expected {context['expected']}, not {value!r}"
    # The value is left out, as it may be a key that was pasted into the wrong field.
    return problem["msg"][0].lower() + problem["msg"][1:]


def _fields_at(kind: type[BaseModel], path: Sequence[int | str]) -> list[str]:
    fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    names = [part for part in path if isinstance(part, str)]
    if not names:
        return [name for name in fields if name != "false"]
    inner = _model_in(fields.get(names[0]))
    return _fields_at(inner, names[1:]) if inner else []


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
