"""Deeply nested JSON. The API server stores 10,000 levels, and one such run must not break every listing."""

import json
import re
import sys
from typing import Any

# No valid spec is this deep, so pruning only affects runs that are refused anyway.
_KEPT_DEPTH = 200
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]')


def allow_deep_bodies() -> None:
    """Affects the whole process, because kopf calls json.loads itself and copies bodies recursively."""
    sys.setrecursionlimit(25_000)
    # Since Python 3.12, the parser has its own fixed limit. kopf accepts no decoder, so this replaces the one
    # behind json.loads. It gives the same result for everything that the default decoder can read.
    json._default_decoder = PruningDecoder()  # type: ignore[attr-defined]


class PruningDecoder(json.JSONDecoder):
    def decode(self, s: str, *more: Any) -> Any:
        try:
            return super().decode(s, *more)
        except RecursionError:
            return super().decode(_pruned(s), *more)


def _pruned(text: str) -> str:
    """Replaces whatever is nested deeper than _KEPT_DEPTH with null."""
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
