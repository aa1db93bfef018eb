"""The harness's syntax for lists of `key=value`. An error never quotes a value, since it may be a key."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from evalfleet_api.errors import InvalidInputError

# The harness would read a revision such as 0123456 or 1234e56 as a number, and so change it.
_TEXTS = {
    *("pretrained", "model", "tokenizer", "peft", "revision", "tokenizer_revision"),
    *("api_key", "auth_token"),
}


def read_pairs(words: Iterable[str], flag: str) -> dict[str, Any]:
    """Each word is a JSON object, or pairs with commas between them. The last value of a key holds."""
    found: dict[str, Any] = {}
    for word in words:
        if word.lstrip().startswith("{"):
            try:
                found |= json.loads(word)
            except (ValueError, RecursionError) as error:
                raise InvalidInputError(
                    f"{flag}: this is no JSON object ({error}); put keys and texts in double quotes"
                ) from None
            continue
        for item in filter(str.strip, _items(word)):
            key, equals, text = item.partition("=")
            if not (equals and re.fullmatch(r"[\w.-]+", key := key.strip())):
                place = f"the item after {next(reversed(found))}" if found else "its first item"
                raise InvalidInputError(
                    f"{flag}: {place} is not key=value; put a value that holds a comma in quotes"
                )
            value = _value(text)
            found[key] = text if key in _TEXTS and type(value) in (int, float) else value
    return found


def _items(word: str) -> Iterator[str]:
    """Splits at the commas that are outside brackets and quotes."""
    start, depth, quote = 0, 0, ""
    for place, character in enumerate(word):
        if quote:
            quote = "" if character == quote else quote
        elif character in "\"'":
            quote = character
        elif character in "[({":
            depth += 1
        elif character in "])}":
            depth = max(0, depth - 1)
        elif character == "," and not depth:
            yield word[start:place]
            start = place + 1
    yield word[start:]


def _value(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        return int(text) if re.fullmatch(r"[-+]?\d+", text) else float(text)
    # Python warns of a text such as 7in, and quotes it.
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.literal_eval(text)
    return text
