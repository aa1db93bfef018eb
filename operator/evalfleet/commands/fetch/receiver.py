"""Saving an experiment's files in an empty folder, from the transfer pod's archive or from a bucket."""

import gzip
import shutil
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from evalfleet.commands.fetch.sender import MARKER
from evalfleet_api.errors import PermanentError
from evalfleet_api.text import quote
from evalfleet_store.experiment import require_known_layout
from evalfleet_store.storage import FileStorage

_CUT_OFF = "the files stopped coming halfway, and none was kept; try again"


def unpack(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Each file's path and content. The stream is untrusted, so links and modes are never extracted."""
    with gzip.open(stream) as packed, tarfile.open(fileobj=packed, mode="r|") as tar:
        for member in tar:
            if member.type != tarfile.REGTYPE or not (file := tar.extractfile(member)):
                raise PermanentError(f"the pod sent {quote(member.name)}, which is no plain file")
            yield member.name, file
        # gzip verifies its checksum at the end of the stream.
        while packed.read(2**20):
            pass


def save(files: Iterable[tuple[str, IO[bytes]]], folder: Path) -> list[int]:
    """Returns the files' sizes. Raises ConnectionError if they stop coming early."""
    sizes = []
    try:
        for path, file in files:
            target = folder / _safe(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as copy:
                shutil.copyfileobj(file, copy)
                sizes.append(copy.tell())
    except (gzip.BadGzipFile, zlib.error) as error:
        raise PermanentError(f"the pod's answer cannot be read ({error}); try again") from None
    except (EOFError, tarfile.TarError):
        raise ConnectionError(_CUT_OFF) from None
    if not (folder / MARKER).exists():
        raise ConnectionError(_CUT_OFF)
    require_known_layout(FileStorage(folder))
    return sizes


def _safe(path: str) -> str:
    # Hidden names are refused too, since a folder such as .git can make other programs run commands.
    if not all(
        part and part.isprintable() and part[0] != "." and "\\" not in part for part in path.split("/")
    ):
        raise PermanentError(f"the experiment has a file {quote(path)}, which is no safe name; remove it")
    return path
