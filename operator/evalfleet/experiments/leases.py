"""One live run owns an experiment in an object store, which has no locks.

The owner keeps changing a file. A newcomer watches it, so no two clocks need agree, and takes over from
one that is silent by creating the file of the next number, which only one newcomer can.
"""

import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from evalfleet_api.errors import PermanentError
from evalfleet_api.schema import Record
from evalfleet_api.text import one_line, printable
from evalfleet_task.store.formats import is_newer, newer_format
from evalfleet_task.store.storage import Storage, read_bytes, write_bytes

BEAT_SECONDS = 5.0
_MISSED_BEATS = 3
_FOLDER = "attempts"
_FILE = re.compile(rf"{_FOLDER}/owner-(\d+)")


class _SignOfLife(Record):
    format_version: Literal[1] = 1
    # The owner's machine, and its folder there.
    seat: str
    pid: int
    # Another with every beat.
    beat: str


@contextmanager
def lease(
    storage: Storage,
    folder: Path,
    *,
    say: Callable[[str], None],
    on_beat: Callable[[], None],
    on_lost: Callable[[], None],
) -> Iterator[None]:
    """The caller holds the lock of `folder`, on this machine: an owner that had the same is dead."""
    seat = printable(f"{socket.gethostname()} in {folder}")
    path, stop, lost = _acquire(storage, seat, say), threading.Event(), threading.Event()

    def beat() -> None:
        while not stop.wait(BEAT_SECONDS):
            with suppress(OSError):
                # As after a laptop's sleep.
                if _file(max(_owners(storage), default=0)) != path:
                    say(f"Another run has taken {storage.location} over, so this one stops.")
                    lost.set()
                    on_lost()
                    return
                write_bytes(storage, path, _sign_of_life(seat))
                on_beat()

    thread = threading.Thread(target=beat, name="lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        # Left behind, it only makes the next run wait.
        with suppress(OSError):
            if not lost.is_set():
                on_beat()
                storage.delete(path)


def is_leased(storage: Storage) -> bool:
    """Its owner may be dead."""
    return bool(_owners(storage))


def _acquire(storage: Storage, seat: str, say: Callable[[str], None]) -> str:
    while True:
        found = _owners(storage)
        signs = [_read_sign(storage, number, data) for number, data in found.items()]
        if any(sign is None or sign.seat != seat for sign in signs):
            say(f"Checking whether the run that has {storage.location} is alive.")
            found = _outwait(storage, found)
        path = _file(max(found, default=0) + 1)
        if storage.create(path, _sign_of_life(seat)):
            for number in found:
                storage.delete(_file(number))
            return path


def _outwait(storage: Storage, first: dict[int, bytes]) -> dict[int, bytes]:
    """Raises if an owner stirs. Gives the files that are left."""
    found = first
    for _ in range(_MISSED_BEATS * 5):
        time.sleep(BEAT_SECONDS / 5)
        found = _owners(storage)
        for number, data in found.items():
            if data != first.get(number):
                sign = _read_sign(storage, number, data)
                owner = one_line(f"process {sign.pid} on {sign.seat}", 300) if sign else "another run"
                raise PermanentError(f"{storage.location} is in use by {owner}; wait for it, or stop it")
        if not found:
            break
    return found


def _owners(storage: Storage) -> dict[int, bytes]:
    files = filter(None, map(_FILE.fullmatch, storage.files(_FOLDER)))
    contents = {int(file[1]): read_bytes(storage, file[0]) for file in files}
    return {number: data for number, data in contents.items() if data is not None}


def _file(number: int) -> str:
    return f"{_FOLDER}/owner-{number}"


def _sign_of_life(seat: str) -> bytes:
    return _SignOfLife(seat=seat, pid=os.getpid(), beat=secrets.token_hex(8)).model_dump_json().encode()


def _read_sign(storage: Storage, number: int, data: bytes) -> _SignOfLife | None:
    """None if it is damaged. A newer release may beat more slowly, so its silence would prove nothing."""
    try:
        return _SignOfLife.model_validate_json(data)
    except ValidationError as error:
        if is_newer(error):
            raise newer_format(storage, _file(number)) from None
        return None
