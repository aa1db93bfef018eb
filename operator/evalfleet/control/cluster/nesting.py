"""The API server stores JSON that is nested 10,000 deep. One such run must not fail every listing."""

import json
import re
import sys
from typing import Any

# Deeper than any spec that is accepted, so what is cut belongs to a run that is refused anyway.
_KEPT_DEPTH = 200
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]')


def allow_deep_bodies() -> None:
    """For the rest of this process: kopf calls json.loads itself, and copies bodies by recursion."""
    sys.setrecursionlimit(25_000)
    # From Python 3.12 on, the parser has a limit of its own that cannot be raised. kopf takes no decoder, so
    # this replaces the one behind json.loads. It reads all that the usual one can in just the same way.
    json._default_decoder = PruningDecoder()  # type: ignore[attr-defined]


class PruningDecoder(json.JSONDecoder):
    def decode(self, s: str, *more: Any) -> Any:
        try:
            return super().decode(s, *more)
        except RecursionError:
            return super().decode(_pruned(s), *more)


def _pruned(text: str) -> str:
    """With null for whatever lies deeper."""
    kept, depth, start = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in ("[", "{"):
            depth += 1
            if depth == _KEPT_DEPTH:
                kept.append(f"{text[start : token.start()]}null")
        elif token[0] in ("]", "}"):
            if depth == _KEPT_DEPTH:
                start = token.end()
            depth -= 1
    return "".join([*kept, text[start:]])
