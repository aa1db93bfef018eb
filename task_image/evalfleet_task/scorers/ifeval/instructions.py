"""Validates a row's instructions and their arguments, and gives them one form for all file formats."""

import json
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from inspect import get_annotations
from typing import Any

from evalfleet_api.text import listing, quote
from evalfleet_task.scorers.base import UnusableRowError
from evalfleet_task.scorers.ifeval import languages
from evalfleet_task.scorers.ifeval.checks import CHECKS, Language, Letter, Relation

NAMES = "instruction_id_list"
ARGUMENTS = "kwargs"


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


# For each type that a check may declare: a description of valid values, and a test.
_KINDS: dict[object, tuple[str, Callable[[Any], bool]]] = {
    int: ("a whole number from 0", lambda value: type(value) is int and value >= 0),
    str: ("some text", _is_text),
    list[str]: (
        "a list of words",
        lambda value: isinstance(value, list) and bool(value) and all(map(_is_text, value)),
    ),
    Relation: ("'less than' or 'at least'", lambda value: value in ("less than", "at least")),
    Letter: ("one character", lambda value: _is_text(value) and len(value) == 1),
    Language: ("a code that langdetect knows, such as de or zh-cn", lambda value: value in languages.codes()),
}


def checked_inputs(inputs: Mapping[str, Any]) -> dict[str, Any]:
    names, given = _list_of(inputs, NAMES), _list_of(inputs, ARGUMENTS)
    if len(given) != len(names):
        problem = f"there are {len(names)} instruction(s) and {len(given)} set(s) of arguments"
        raise _unusable(ARGUMENTS, f"{problem}; give one for each, and {{}} where it takes none")
    return {NAMES: names, ARGUMENTS: [_arguments(*pair) for pair in zip(names, given, strict=True)]}


def _list_of(inputs: Mapping[str, Any], name: str) -> list[Any]:
    value = inputs.get(name)
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, list) or not value:
        raise _unusable(name, "it must be a list with an item for each instruction; in a cell, write JSON")
    return value


def _arguments(name: Any, given: Any) -> dict[str, Any]:
    """Keeps only the arguments that the instruction takes, since the Hub's copy gives every row all keys."""
    if not isinstance(name, str) or name not in CHECKS:
        close = get_close_matches(str(name), CHECKS, n=1)
        hint = f"did you mean {close[0]}?" if close else f"use one of {listing(CHECKS)}"
        raise _unusable(NAMES, f"there is no instruction {quote(str(name))}; {hint}")
    if not isinstance(given, dict | None):
        raise _unusable(ARGUMENTS, f"the arguments of {name} are not an object; write {{}} for none")
    arguments: dict[str, Any] = {}
    for key, kind in get_annotations(CHECKS[name]).items():
        if key in ("text", "return"):
            continue
        value = (given or {}).get(key)
        # A column of integers and nulls often comes back from Parquet as floats.
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        wanted, fits = _KINDS[kind]
        if not fits(value):
            found = "lacks" if value is None else f"has {quote(str(value))} for"
            raise _unusable(ARGUMENTS, f"{name} {found} {key}; give {wanted}")
        arguments[key] = value
    if "nth_paragraph" in arguments and not 1 <= arguments["nth_paragraph"] <= arguments["num_paragraphs"]:
        raise _unusable(ARGUMENTS, f"no reply can follow {name}; give nth_paragraph from 1 to num_paragraphs")
    return arguments


def _unusable(name: str, problem: str) -> UnusableRowError:
    return UnusableRowError(problem, f"scorer.inputs.{name}")
