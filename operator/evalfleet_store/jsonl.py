"""JSON Lines, as evalfleet writes them."""

import gzip
import io
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from evalfleet_store.storage import Storage

# These are valid inside JSON strings, but some readers treat them as line breaks.
_LINE_BREAKS = ("\x85", "\u2028", "\u2029")
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
# Buffering avoids gzip's overhead for each short line.
_BUFFER_BYTES = 2**17


def encode(record: Mapping[str, Any]) -> bytes:
    line = _ENCODER.encode(record)
    for character in () if line.isascii() else _LINE_BREAKS:
        line = line.replace(character, f"\\u{ord(character):04x}")
    # An endpoint can send half of a surrogate pair. Escaped, it is still the same JSON string.
    return line.encode(errors="backslashreplace") + b"\n"


@contextmanager
def compressed_writer(storage: Storage, path: str) -> Iterator[Callable[[bytes], object]]:
    """Compression suits lists of prompts, which repeat their few-shot block on every line."""
    with (
        storage.writer(path) as file,
        gzip.GzipFile("", "wb", 1, file, mtime=0) as packed,
        io.BufferedWriter(packed, _BUFFER_BYTES) as buffered,
    ):
        yield buffered.write


def read_compressed(storage: Storage, path: str, start: int = 0, end: int | None = None) -> Iterator[Any]:
    with (
        storage.reader(path) as file,
        gzip.GzipFile(mode="rb", fileobj=file) as packed,
        io.BufferedReader(packed, _BUFFER_BYTES) as lines,
    ):
        yield from map(json.loads, map(bytes.decode, islice(lines, start, end)))
