"""One run at a time holds an experiment, wherever its processes are.

The holder keeps changing a file. A newcomer watches it, so no two clocks need agree, and takes over from
one that is silent by creating the file of the next number, which only one newcomer can.

`evalfleet run` holds the lease from its start to its end. The operator touches no user data, so the tasks of
a run on a cluster hold it together, and each leaves it in place for the next.
"""

import errno
import os
import re
import secrets
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from evalfleet_api.errors import InUseError, PermanentError
from evalfleet_api.schema import Record
from evalfleet_api.text import one_line, printable
from evalfleet_store.formats import is_newer, newer_format
from evalfleet_store.storage import Storage, read_bytes, write_bytes

BEAT_SECONDS = 5.0
_LOOKS_PER_BEAT = 5
_MISSED_BEATS = 3
# A pod takes a while to follow the one before it.
_MISSED_BEATS_OF_TASKS = 6
# The tasks of a run that was deleted may still be stopping when it is applied again.
_BEATS_OF_A_NAMESAKE = 24
_FOLDER = "attempts"
_FILE = re.compile(rf"{_FOLDER}/owner-([1-9][0-9]*)")


@dataclass(frozen=True)
class Holder:
    # A launcher's machine and its folder there, or the uid of a run on a cluster.
    seat: str
    # The namespace and the name of a run on a cluster.
    run: str | None = None

    @classmethod
    def launcher(cls, folder: Path) -> Self:
        """The caller holds the lock of `folder`, on this machine: a holder that had the same is dead."""
        return cls(printable(f"{socket.gethostname()} in {folder}"))


class _SignOfLife(Record):
    format_version: Literal[1] = 1
    seat: str
    run: str | None = None
    pid: int
    # Another with every beat.
    beat: str


def _stop_this_process() -> None:
    os.kill(os.getpid(), signal.SIGTERM)


class Lease:
    def __init__(self, storage: Storage, holder: Holder, say: Callable[[str], None]) -> None:
        """Raises InUseError if another holder is alive."""
        self._storage = storage
        self._holder = holder
        self._say = say
        self._number = self._acquire()
        self._seen: _SignOfLife | None = None
        self._beats: threading.Thread | None = None

    @contextmanager
    def kept(
        self, on_beat: Callable[[], None] = lambda: None, on_lost: Callable[[], None] = _stop_this_process
    ) -> Iterator[None]:
        stop = threading.Event()

        def beat() -> None:
            while not stop.wait(BEAT_SECONDS):
                with suppress(OSError):
                    sign = self._own_sign()
                    if stop.is_set():
                        return
                    # As after a laptop's sleep.
                    if sign is None:
                        self._say(f"Another run has taken {self._storage.location} over, so this one stops.")
                        on_lost()
                        return
                    self._renew(sign)
                    on_beat()

        self._beats = threading.Thread(target=beat, name="lease", daemon=True)
        self._beats.start()
        try:
            yield
        finally:
            stop.set()

    def release(self, last_words: Callable[[], None] = lambda: None) -> None:
        """After `kept`. Left behind, the lease only makes the next run wait."""
        if self._beats:
            self._beats.join()
        with suppress(OSError):
            if self._own_sign():
                last_words()
                self._storage.delete(_file(self._number))

    def _renew(self, sign: _SignOfLife) -> None:
        # Of a run's many tasks, one is enough.
        if self._holder.run is None or self._seen in (None, sign):
            sign = self._new_sign()
            write_bytes(self._storage, _file(self._number), sign.model_dump_json().encode())
        self._seen = sign

    def _own_sign(self) -> _SignOfLife | None:
        """None if the lease is lost. The folder is not listed, since on a disk it holds every attempt."""
        data = read_bytes(self._storage, _file(self._number))
        if data is None or self._storage.exists(_file(self._number + 1)):
            return None
        with suppress(PermanentError):
            sign = _read_sign(self._storage, self._number, data)
            return sign if sign and sign.seat == self._holder.seat else None
        return None

    def _acquire(self) -> int:
        while True:
            number, sign = self._outwait()
            if sign and self._holder.run:
                # At once, since a short task ends before its first beat.
                write_bytes(self._storage, _file(number), self._new_sign().model_dump_json().encode())
                return number
            if self._storage.create(_file(number + 1), self._new_sign().model_dump_json().encode()):
                if number:
                    self._storage.delete(_file(number))
                return number + 1

    def _outwait(self) -> tuple[int, _SignOfLife | None]:
        """Waits while another may be alive. Gives the last number or 0, and the sign there if it is ours."""
        storage, found, since = self._storage, _last(self._storage), 0
        for look in count():
            if found is None:
                return 0, None
            sign = _read_sign(storage, *found)
            if sign and sign.seat == self._holder.seat:
                return found[0], sign
            run = sign.run if sign else None
            is_namesake = run is not None and run == self._holder.run
            if since > (_BEATS_OF_A_NAMESAKE * _LOOKS_PER_BEAT if is_namesake else 0):
                raise InUseError(
                    f"{storage.location} is in use by {_in_words(sign)}; wait for it, or stop it"
                )
            if look - since >= (_MISSED_BEATS_OF_TASKS if run else _MISSED_BEATS) * _LOOKS_PER_BEAT:
                return found[0], None
            if not look:
                self._say(f"Checking whether the run that has {storage.location} is alive.")
            time.sleep(BEAT_SECONDS / _LOOKS_PER_BEAT)
            if (latest := _last(storage)) != found:
                found, since = latest, look + 1
        raise AssertionError

    def _new_sign(self) -> _SignOfLife:
        holder = self._holder
        return _SignOfLife(seat=holder.seat, run=holder.run, pid=os.getpid(), beat=secrets.token_hex(8))


def is_leased_by_a_launcher(storage: Storage) -> bool:
    """It may be dead."""
    sign = (found := _last(storage)) and _read_sign(storage, *found)
    return bool(sign and sign.run is None)


def _last(storage: Storage) -> tuple[int, bytes] | None:
    """The file of the highest number. Any other is of a holder that has been replaced."""
    while numbers := [int(file[1]) for file in map(_FILE.fullmatch, storage.files(_FOLDER)) if file]:
        try:
            if (data := read_bytes(storage, _file(max(numbers)))) is not None:
                return max(numbers), data
        except OSError as error:
            # On NFS, another machine has replaced the file since it was opened.
            if error.errno != errno.ESTALE:
                raise
        time.sleep(BEAT_SECONDS / _LOOKS_PER_BEAT)
    return None


def _file(number: int) -> str:
    return f"{_FOLDER}/owner-{number}"


def _in_words(sign: _SignOfLife | None) -> str:
    if sign is None:
        return "another run"
    return one_line(f"the run {sign.run}" if sign.run else f"process {sign.pid} on {sign.seat}", 300)


def _read_sign(storage: Storage, number: int, data: bytes) -> _SignOfLife | None:
    """None if it is damaged. A newer release may beat more slowly, so its silence would prove nothing."""
    try:
        return _SignOfLife.model_validate_json(data)
    except ValidationError as error:
        if is_newer(error):
            raise newer_format(storage, _file(number)) from None
        return None
