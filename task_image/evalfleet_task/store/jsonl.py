"""JSON Lines, as evalfleet writes them."""

import gzip
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from evalfleet_task.store.storage import Storage

# Valid inside JSON, but some readers take them for the end of a line.
_LINE_BREAKS = ("\x85", "\u2028", "\u2029")


def encode(record: Mapping[str, Any]) -> bytes:
    line = json.dumps(record, ensure_ascii=False, allow_nan=False)
    for character in _LINE_BREAKS:
        line = line.replace(character, f"\\u{ord(character):04x}")
    # An endpoint can send half of a surrogate pair. Escaped, it is still the same JSON string.
    return line.encode(errors="backslashreplace") + b"\n"


@contextmanager
def compressed_writer(storage: Storage, path: str) -> Iterator[Callable[[bytes], object]]:
    """For lists of prompts, which repeat their few-shot block on every line."""
    with storage.writer(path) as file, gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
        yield packed.write


def read_compressed(storage: Storage, path: str, start: int = 0, end: int | None = None) -> Iterator[Any]:
    with storage.reader(path) as file, gzip.GzipFile(fileobj=file) as lines:
        yield from map(json.loads, islice(lines, start, end))
