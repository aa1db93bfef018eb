"""Identifies a model in a folder by the hashes of its files."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.schema import Record
from evalfleet_store.confinement import reachable
from evalfleet_store.storage import Storage, read_bytes, write_bytes
from evalfleet_task.models.huggingface import checkpoints

log = logging.getLogger(__name__)

_FILES_AT_ONCE = 8


class Fingerprint(Record):
    sha256: str
    # The hash is valid while the file has this stamp. None if a write could have left the stamp unchanged.
    stamp: str | None = None


def model_files(kind: checkpoints.Kind, folder: Path) -> list[str]:
    names = checkpoints.list_files(reachable(folder))
    for name in names:
        reachable(folder / name)
    return kind.files(folder, names)


def fingerprints(folder: Path, names: Sequence[str], memo: Storage | None) -> dict[str, Fingerprint]:
    # One core hashes a gigabyte or two a second, which is less than most disks deliver.
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        return dict(zip(names, pool.map(lambda name: _fingerprint(folder / name, memo), names), strict=True))


def _fingerprint(path: Path, memo: Storage | None) -> Fingerprint:
    if memo is None:
        return _hash(path)
    entry = f"model-files/{hashlib.sha256(os.fsencode(path.resolve())).hexdigest()}.json"
    try:
        known = Fingerprint.model_validate_json(read_bytes(memo, entry) or b"")
    except Exception:  # The memo only saves time.
        known = None
    if known and known.stamp == _stamp(path.stat()):
        return known
    found = _hash(path)
    try:
        write_bytes(memo, entry, found.model_dump_json().encode())
    except Exception as error:
        log.warning("The hash of %s was not saved, so the next plan reads it again: %s", path, error)
    return found


def content_hash(files: Mapping[str, Fingerprint]) -> str:
    listing = sorted((name, file.sha256) for name, file in files.items())
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def verify(
    kind: checkpoints.Kind, folder: Path, pinned: Mapping[str, Fingerprint], read: Iterable[str]
) -> None:
    """Raises unless the folder has the pinned files, and those in `read` have the pinned content."""
    if not folder.is_dir():
        raise PermanentError(f"there is no folder {folder} where inference runs; put it there and run again")
    try:
        changed = sorted(set(model_files(kind, folder)) ^ set(pinned))
    except InvalidInputError as error:
        raise PermanentError(f"{folder} changed after the run was planned; run again. Now {error}") from error
    changed = changed or [name for name in read if not _matches(folder / name, pinned[name])]
    if changed:
        raise PermanentError(
            f"{changed[0]} in {folder} changed after the run was planned; run again to pin it anew"
        )


@contextmanager
def requiring_unchanged(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """Raises if a file is written during the block, since what was read may not be what was hashed."""
    before = {name: _stamp((folder / name).stat()) for name in names}
    yield
    for name, stamp in before.items():
        if _stamp((folder / name).stat()) != stamp:
            raise RuntimeError(f"{folder / name} changed while it was read; wait until the model is saved")


def _matches(path: Path, pinned: Fingerprint) -> bool:
    return _stamp(path.stat()) == pinned.stamp or _hash(path).sha256 == pinned.sha256


def _hash(path: Path) -> Fingerprint:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        # Two writes in one tick of the file system's clock get the same times. Some ticks are whole seconds.
        tick = 0.02 if status.st_ctime_ns % 10**9 else 2.0
        settled = time.time() - status.st_ctime > tick
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Fingerprint(sha256=digest, stamp=_stamp(status) if settled else None)


def _stamp(status: os.stat_result) -> str:
    # A copy can restore mtime, but not ctime.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
