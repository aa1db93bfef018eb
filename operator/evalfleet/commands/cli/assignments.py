"""`--set PATH=VALUE`: changes one field of a spec, which is found by the manifest's schema."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from difflib import get_close_matches
from functools import cache
from typing import Any

import yaml

from evalfleet.commands.cli.arguments import Typed
from evalfleet.control.manifest import read_value, without_nulls
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.text import count, listing, quote

_Schema = dict[str, Any]
_STEP = r"\[([^\[\]]+)\]|\.([^.\[\]]+)"
_ALL = "*"


def assign(fields: dict[str, Any], path: str, value: object) -> None:
    """Changes a dumped spec in place. None removes the field. The caller validates the spec afterwards."""
    try:
        if not re.fullmatch(f"(?:{_STEP})+", f".{path}"):
            raise InvalidInputError("write a path such as datasets.0.limit or models[my-model].gpus")
        steps = [inside or after for inside, after in re.findall(_STEP, f".{path.removeprefix('spec.')}")]
        _assign(fields, _spec_schema(), steps, value, "spec")
    except InvalidInputError as error:
        raise InvalidInputError(f"--set {path}: {error}") from None


def _assign(holder: Any, schema: _Schema, steps: Sequence[str], value: object, where: str) -> None:
    for key, rest in _chosen(holder, steps, where):
        inner = _inside(schema, key, where)
        if rest:
            if isinstance(holder, dict) and holder.get(key) is None:
                holder[key] = [] if inner.get("type") == "array" else {}
            is_new = not holder[key]
            _assign(holder[key], inner, rest, value, key if isinstance(key, str) else f"{where}[{key}]")
            if is_new and not holder[key] and isinstance(holder, dict):
                del holder[key]
        elif (read := _read(value, inner) if isinstance(value, Typed) else deepcopy(value)) is not None:
            holder[key] = without_nulls(read)
        elif key in holder or isinstance(holder, list):
            del holder[key]


def _chosen(holder: Any, steps: Sequence[str], where: str) -> Iterator[tuple[Any, Sequence[str]]]:
    """Each key or index that the path leads to next, with the steps that follow it."""
    if isinstance(holder, dict):
        yield steps[0], steps[1:]
    elif not isinstance(holder, list):
        raise InvalidInputError(f"{where} is one value, and has no field {steps[0]}")
    elif not holder:
        raise InvalidInputError(f"{where} has no items; set the whole list, as in {where}=[...]")
    elif steps[0] == _ALL:
        # Backwards, so that removing an item does not move those that are still to come.
        yield from ((index, steps[1:]) for index in reversed(range(len(holder))))
    else:
        yield _item(holder, steps, where)


def _item(items: list[Any], steps: Sequence[str], where: str) -> tuple[int, Sequence[str]]:
    names = {item["name"]: at for at, item in enumerate(items) if isinstance(item, dict) and "name" in item}
    indexes = {str(index): index for index in range(len(items))}
    # A name may hold dots, as qwen2.5 does, so the longest one that fits is meant.
    for length in range(len(steps), 0, -1):
        if (name := ".".join(steps[:length])) in names:
            if indexes.get(name, names[name]) != names[name]:
                raise InvalidInputError(f"{name} is one item's name and another's index in {where}")
            return names[name], steps[length:]
    if steps[0] in indexes:
        return indexes[steps[0]], steps[1:]
    by_name = f"one of the names {listing(map(str, names))}, " if names else ""
    raise InvalidInputError(
        f"{where} has {count(len(items), 'item')}, and none is {quote(steps[0])}; "
        f"use {by_name}an index from 0, or {_ALL} for all"
    )


def _inside(schema: _Schema, key: str | int, where: str) -> _Schema:
    """The schema of a field or an item. It is empty where any value is allowed."""
    if schema.get("type") not in (None, "object", "array"):
        raise InvalidInputError(f"{where} is one value, and has no field {key}")
    known = schema.get("properties")
    if known is None:
        patterns = schema.get("patternProperties", {}).values()
        found = schema.get("items") or next(iter(patterns), schema.get("additionalProperties"))
        return _resolved(found) if isinstance(found, dict) else {}
    if key not in known:
        close = get_close_matches(str(key), known, n=1)
        remedy = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"
        raise InvalidInputError(f"{where} has no field {key}; {remedy}")
    return _resolved(known[key])


def _resolved(schema: _Schema) -> _Schema:
    """Follows a reference, and drops the null of an optional field."""
    if reference := schema.get("$ref"):
        return _resolved(_spec_schema()["$defs"][reference.rpartition("/")[2]])
    options = [option for option in schema.get("anyOf", ()) if option.get("type") != "null"]
    return _resolved(options[0]) if len(options) == 1 else schema


def _read(text: str, schema: _Schema) -> Any:
    if _is_text(schema):
        with suppress(InvalidInputError):
            if text == "null" or (text[:1] in ("'", '"') and text[-1] == text[0]):
                return read_value(text)
        return str(text)
    if not text.strip():
        raise InvalidInputError("the value is empty; give one, or null to remove the field")
    return _with_texts(read_value(text), yaml.load(text, yaml.BaseLoader), schema)


def _with_texts(value: Any, as_typed: Any, schema: _Schema) -> Any:
    """Puts back the spelling of each text that YAML took for a number or a truth value, such as 1.10."""
    if _is_text(schema) and isinstance(value, int | float):
        return as_typed
    if isinstance(value, list) and schema.get("type") == "array":
        inner = _inside(schema, 0, "the value")
        return [_with_texts(item, typed, inner) for item, typed in zip(value, as_typed, strict=True)]
    if isinstance(value, dict) and schema.get("type") == "object":
        return {
            key: _with_texts(item, as_typed.get(key, item), _inside(schema, key, "the value"))
            for key, item in value.items()
        }
    return value


def _is_text(schema: _Schema) -> bool:
    return schema.get("type") == "string" or "x-kubernetes-int-or-string" in schema


@cache
def _spec_schema() -> _Schema:
    return EvalRunSpec.model_json_schema()
