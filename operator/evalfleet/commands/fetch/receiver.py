"""Saving an experiment's files, from the transfer pod's archive or from a bucket.

The folder that they are saved in appears complete, or not at all.
"""

import gzip
import secrets
import shutil
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from evalfleet.commands.fetch.sender import MARKER
from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.text import quote
from evalfleet_store.experiment import BOARD_FILE, find_experiment, is_experiment, require_known_layout
from evalfleet_store.ownership.locks import is_owned
from evalfleet_store.storage import FileStorage

_CUT_OFF = "the files stopped coming halfway, and none was kept; try again"
_ELSEWHERE = "name another folder with --work-dir"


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


def require_free(target: Path, *, overwrite: bool) -> None:
    if not (target.exists() or target.is_symlink()):
        return
    if target.is_symlink() or not is_experiment(FileStorage(target)):
        raise InvalidInputError(f"{target} exists, and is no experiment; {_ELSEWHERE}")
    if is_owned(target):
        raise InvalidInputError(f"{target} is in use by a run here; {_ELSEWHERE}")
    # Only a local run leaves a board, and its answers may be nowhere else.
    if (target / BOARD_FILE).exists():
        raise InvalidInputError(f"{target} holds a run that was made here; {_ELSEWHERE}")
    if not overwrite:
        raise InvalidInputError(f"{target} exists; replace it with --overwrite, or give another --work-dir")


@contextmanager
def staging(target: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yields an empty folder, which becomes `target` unless the block raises."""
    draft = target.with_name(f".fetching-{secrets.token_hex(4)}")
    # They lie a level down, so that what `kill -9` leaves is not taken for the latest experiment.
    new, old = draft / "new", draft / "old"
    new.mkdir(parents=True)
    try:
        yield new
        require_free(target, overwrite=overwrite)
        if target.exists():
            if _experiment_id(target) != _experiment_id(new):
                raise InvalidInputError(f"{target} is another experiment; {_ELSEWHERE}")
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(draft, ignore_errors=True)


def _experiment_id(folder: Path) -> str | None:
    found = find_experiment(FileStorage(folder.parent), folder.name)
    return found.id if found else None
