"""Finds the answer among the fields of a JSON object in a reply."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from evalfleet_task.extraction.edits import Edit

# The limit on objects in a reply and on fields in an object. A looping reply has thousands.
_MOST = 50
_LONGEST_VALUE = 4000
TAG = "json-field"
_OPENING = re.compile(r"""\{\s{0,99}+["'][^"'\n]{1,40}+["'] ?:""")
_KEY = re.compile(r"""(?P<quote>["'])(?<!\\["'])(?P<key>[^\W\d][\w -]{0,29}+)(?P=quote) ?:\s{0,99}+""")
_STRING = re.compile(r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'""", re.DOTALL)
_BARE = re.compile(r"[^\n}]*?(?=,\s*[\"']|\s*[\n}]|\Z)")
# Models write LaTeX into JSON without doubling its backslashes, and \f or \t is then no control character.
_ESCAPE = re.compile(r"""(\\(?:[\\"/]|u[0-9a-fA-F]{4}|[bfrt](?![a-z])|n(?!eq?\b|u\b|ot\b|abla)))|\\""")
_FENCE_BEFORE = re.compile(r"```\w*\s*\[?\s*\Z")
_FENCE_AFTER = re.compile(r"\s*\]?\s*```")
_DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)


class _Field(NamedTuple):
    key: str
    start: int
    end: int
    value: Any


def as_tags(reply: str, weight: Callable[[str], int]) -> Iterator[Edit]:
    """Replaces each object that has an answer with a tag around it. `weight` is 0 for irrelevant keys."""
    done = 0
    for _ in range(_MOST):
        if not (opening := _OPENING.search(reply, done)):
            return
        start = opening.start()
        whole, end = _object(reply, start)
        keys = [key for key in _KEY.finditer(reply, start, end) if weight(key["key"])]
        fields = [_field(reply, key, end) for key in keys[:_MOST]]
        # Prefer top-level fields to those of a nested step or alternative.
        own = [field for field in fields if field.key in whole]
        own = [field for field in own if _decoded(reply, field.start)[0] == whole[field.key]] or own
        fields = own or fields[: len(fields) == 1 or (not whole and len(fields))]
        if best := max(reversed(fields), key=lambda field: weight(field.key), default=None):
            fence = _FENCE_BEFORE.search(reply, max(start - 30, done), start)
            after = fence and _FENCE_AFTER.match(reply, end)
            end = after.end() if after else end
            yield Edit(fence.start() if fence else start, best.start, f"<{TAG}>")
            yield Edit(best.start, best.end, _as_text(best.value, weight))
            yield Edit(best.end, end, f"</{TAG}>")
        done = end


def _object(reply: str, start: int) -> tuple[dict[str, Any], int]:
    """The object and its end. Invalid JSON is common, and is assumed to extend to the last brace."""
    whole, end = _decoded(reply, start)
    if whole is not None:
        return whole, end
    closing = reply.rfind("}", start)
    is_closed = closing > start and not _KEY.search(reply, closing)
    return {}, closing + 1 if is_closed else len(reply)


def _decoded(text: str, start: int = 0) -> tuple[Any, int]:
    """The JSON value that starts here and its end, or None if it is invalid."""
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start


def _field(reply: str, key: re.Match[str], limit: int) -> _Field:
    start = key.end()
    text = reply[start : min(start + _LONGEST_VALUE, limit)]
    if string := _STRING.match(text):
        body = string[0][1:-1] if text[0] == '"' else string[0][1:-1].replace("\\'", "'").replace('"', '\\"')
        value, _ = _decoded('"' + _ESCAPE.sub(lambda escape: escape[1] or r"\\", body) + '"')
        length = string.end()
    else:
        value, length = _decoded(text) if text.startswith(("[", "{")) else (None, 0)
        # A string that was cut off holds no answer.
        if value is None and not text.startswith(("'", '"')) and (bare := _BARE.match(text)):
            value, length = bare[0].rstrip(", "), bare.end()
    return _Field(key["key"], start, start + length, value)


def _as_text(value: Any, weight: Callable[[str], int], depth: int = 0) -> str:
    if value in (None, "null", "None", "", [], {}) or depth > 3:
        return "N/A"
    if isinstance(value, list):
        return ", ".join(_as_text(item, weight, depth + 1) for item in value)
    if isinstance(value, dict):
        key = max(value, key=lambda name: weight(name) or name == "value")
        return _as_text(value[key] if weight(key) or key == "value" else [*value.values()], weight, depth + 1)
    return str(value)
