"""An experiment's files as one stream: a line of JSON before each file's bytes, and a last line.

Unlike a tar, it cannot hold a link or a mode, and one that is cut off anywhere is known to be.
"""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from pydantic import Field, ValidationError

from evalfleet_api.errors import PermanentError
from evalfleet_api.schema import Record
from evalfleet_api.text import one_line, quote
from evalfleet_store.experiment import is_experiment, require_known_layout
from evalfleet_store.storage import Storage

_RESULTS = re.compile(r"experiment\.json|(results|summary|logs)/.*|configs/[^/]+/manifest\.json")
# Those of a launcher, which mean nothing elsewhere.
_NEVER = re.compile(r"attempts/.*|board\.json")
_CHUNK_BYTES = 2**20
_LONGEST_LINE = 2**16
_CUT_OFF = "the files stopped coming halfway, and none was kept; try again"


class _Header(Record):
    format_version: Literal[1] = 1
    # The last line has neither this nor an error.
    path: str | None = None
    size: int = Field(0, ge=0)
    error: str | None = None


@dataclass
class Received:
    files: int = 0
    size: int = 0

    def take(self, folder: Path, path: str, source: IO[bytes], size: int) -> None:
        target = folder.joinpath(*_parts(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("xb") as file:
            file.writelines(_chunks(source, size))
        self.files += 1
        self.size += size


def pack(experiment: Storage, *, everything: bool) -> Iterator[bytes]:
    """Without `everything`, the answers and the plans stay behind."""
    for path, file, size in _opened(experiment, everything):
        yield _line(_Header(path=path, size=size))
        yield from _chunks(file, size)
    yield _line(_Header())


def failure(words: str) -> bytes:
    """In place of the next file."""
    return _line(_Header(error=one_line(words, 1000)))


def unpack(stream: IO[bytes], folder: Path) -> Received:
    """The stream is untrusted, and the folder empty. Raises ConnectionError if the stream ends early."""
    received = Received()
    while (header := _read_header(stream)).path is not None:
        received.take(folder, header.path, stream, header.size)
    return received


def copy(experiment: Storage, folder: Path, *, everything: bool) -> Received:
    """As `pack` and `unpack` together."""
    received = Received()
    for path, file, size in _opened(experiment, everything):
        received.take(folder, path, file, size)
    return received


def _opened(experiment: Storage, everything: bool) -> Iterator[tuple[str, IO[bytes], int]]:
    if not is_experiment(experiment):
        raise PermanentError(f"there is no experiment at {experiment.location}; its files were removed")
    require_known_layout(experiment)
    for path in experiment.files(""):
        # A notebook leaves a hidden folder wherever it has been.
        is_hidden = "/." in f"/{path}"
        if not is_hidden and (_RESULTS.fullmatch(path) or (everything and not _NEVER.fullmatch(path))):
            # A live run removes a result that it is about to replace.
            with suppress(FileNotFoundError), experiment.reader(path) as file:
                size = file.seek(0, io.SEEK_END)
                file.seek(0)
                yield path, file, size


def _read_header(stream: IO[bytes]) -> _Header:
    line = stream.readline(_LONGEST_LINE)
    if not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
        raise ConnectionError(_CUT_OFF)
    try:
        header = _Header.model_validate_json(line)
    except ValidationError:
        header = None
    if header is None or "format_version" not in header.model_fields_set:
        raise PermanentError("the pod's answer cannot be read; use the evalfleet version of the run's image")
    if header.error is not None:
        raise PermanentError(one_line(header.error, 1000))
    return header


def _parts(path: str) -> list[str]:
    parts = path.split("/")
    # Nothing hidden is sent, and a folder such as .git can make other programs run commands.
    if not all(part and part.isprintable() and part[0] != "." and "\\" not in part for part in parts):
        raise PermanentError(f"the experiment has a file {quote(path)}, which is no safe name; remove it")
    return parts


def _chunks(source: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        if not (chunk := source.read(min(size, _CHUNK_BYTES))):
            raise ConnectionError(_CUT_OFF)
        size -= len(chunk)
        yield chunk


def _line(header: _Header) -> bytes:
    return header.model_dump_json(exclude_none=True).encode() + b"\n"
