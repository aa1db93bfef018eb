"""The lease that lets only one run at a time use an experiment, wherever its processes are.

The holder keeps rewriting a heartbeat file. Another run watches that file for changes, so clocks need not
agree. It takes over from a silent holder by creating the file with the next number, which only one run can
do.

`evalfleet run` holds the lease from start to end. The operator touches no user data, so on a cluster a run's
tasks hold the lease together, and each leaves it in place for the next.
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
# Tasks get longer, since a pod takes a while to start after the previous one.
_MISSED_BEATS_OF_TASKS = 6
# When a deleted run is applied again, its old tasks may still be stopping.
_BEATS_OF_A_NAMESAKE = 24
_FOLDER = "attempts"
_FILE = re.compile(rf"{_FOLDER}/owner-([1-9][0-9]*)")


@dataclass(frozen=True)
class Holder:
    # A launcher's host and folder, or the uid of a run on a cluster.
    seat: str
    # The namespace and the name of a run on a cluster.
    run: str | None = None

    @classmethod
    def launcher(cls, folder: Path) -> Self:
        """The caller holds the lock of `folder`, so any earlier holder in the same place is dead."""
        return cls(printable(f"{socket.gethostname()} in {folder}"))


class _Heartbeat(Record):
    format_version: Literal[1] = 1
    seat: str
    run: str | None = None
    pid: int
    # A random value that changes with every heartbeat.
    beat: str


def stop_this_process() -> None:
    os.kill(os.getpid(), signal.SIGTERM)


class Lease:
    def __init__(self, storage: Storage, holder: Holder, say: Callable[[str], None]) -> None:
        """Raises InUseError if another holder is alive."""
        self._storage = storage
        self._holder = holder
        self._say = say
        self._number = self._acquire()
        self._seen: _Heartbeat | None = None
        self._beats: threading.Thread | None = None

    @contextmanager
    def kept(
        self, on_beat: Callable[[], None] = lambda: None, on_lost: Callable[[], None] = stop_this_process
    ) -> Iterator[None]:
        stop = threading.Event()

        def beat() -> None:
            while not stop.wait(BEAT_SECONDS):
                with suppress(OSError):
                    heartbeat = self._own_heartbeat()
                    if stop.is_set():
                        return
                    # The lease can be lost while a laptop sleeps, for example.
                    if heartbeat is None:
                        self._say(f"Another run has taken {self._storage.location} over, so this one stops.")
                        on_lost()
                        return
                    self._renew(heartbeat)
                    on_beat()

        self._beats = threading.Thread(target=beat, name="lease", daemon=True)
        self._beats.start()
        try:
            yield
        finally:
            stop.set()

    def release(self, before: Callable[[], None] = lambda: None) -> None:
        """Call this after `kept`. A lease that is not released only makes the next run wait."""
        if self._beats:
            self._beats.join()
        with suppress(OSError):
            if self._own_heartbeat():
                before()
                self._storage.delete(_file(self._number))

    def _renew(self, heartbeat: _Heartbeat) -> None:
        # Skip the write if another task of this run has just renewed the lease.
        if self._holder.run is None or self._seen in (None, heartbeat):
            heartbeat = self._new_heartbeat()
            write_bytes(self._storage, _file(self._number), heartbeat.model_dump_json().encode())
        self._seen = heartbeat

    def _own_heartbeat(self) -> _Heartbeat | None:
        """None if the lease is lost. The folder is not listed, since it may hold every attempt."""
        data = read_bytes(self._storage, _file(self._number))
        if data is None or self._storage.exists(_file(self._number + 1)):
            return None
        with suppress(PermanentError):
            heartbeat = _parse(self._storage, self._number, data)
            return heartbeat if heartbeat and heartbeat.seat == self._holder.seat else None
        return None

    def _acquire(self) -> int:
        while True:
            number, heartbeat = self._wait_for_holder()
            if heartbeat and self._holder.run:
                # Renew at once, since a short task ends before its first heartbeat.
                write_bytes(self._storage, _file(number), self._new_heartbeat().model_dump_json().encode())
                return number
            if self._storage.create(_file(number + 1), self._new_heartbeat().model_dump_json().encode()):
                if number:
                    self._storage.delete(_file(number))
                return number + 1

    def _wait_for_holder(self) -> tuple[int, _Heartbeat | None]:
        """Waits while another holder may be alive. Returns the last number or 0, and our heartbeat if any."""
        storage, found, since = self._storage, _last(self._storage), 0
        for look in count():
            if found is None:
                return 0, None
            heartbeat = _parse(storage, *found)
            if heartbeat and heartbeat.seat == self._holder.seat:
                return found[0], heartbeat
            run = heartbeat.run if heartbeat else None
            is_namesake = run is not None and run == self._holder.run
            if since > (_BEATS_OF_A_NAMESAKE * _LOOKS_PER_BEAT if is_namesake else 0):
                raise InUseError(
                    f"{storage.location} is in use by {_in_words(heartbeat)}; wait for it, or stop it"
                )
            if look - since >= (_MISSED_BEATS_OF_TASKS if run else _MISSED_BEATS) * _LOOKS_PER_BEAT:
                return found[0], None
            if not look:
                self._say(f"Checking whether the run that has {storage.location} is alive.")
            time.sleep(BEAT_SECONDS / _LOOKS_PER_BEAT)
            if (latest := _last(storage)) != found:
                found, since = latest, look + 1
        raise AssertionError

    def _new_heartbeat(self) -> _Heartbeat:
        holder = self._holder
        return _Heartbeat(seat=holder.seat, run=holder.run, pid=os.getpid(), beat=secrets.token_hex(8))


def is_leased_by_a_launcher(storage: Storage) -> bool:
    """The launcher may have died since it took the lease."""
    heartbeat = (found := _last(storage)) and _parse(storage, *found)
    return bool(heartbeat and heartbeat.run is None)


def _last(storage: Storage) -> tuple[int, bytes] | None:
    """The file with the highest number. Other files belong to holders that were replaced."""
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


def _in_words(heartbeat: _Heartbeat | None) -> str:
    if heartbeat is None:
        return "another run"
    return one_line(
        f"the run {heartbeat.run}" if heartbeat.run else f"process {heartbeat.pid} on {heartbeat.seat}", 300
    )


def _parse(storage: Storage, number: int, data: bytes) -> _Heartbeat | None:
    """None if the file is damaged. Refuses a newer format, whose holder may beat more slowly."""
    try:
        return _Heartbeat.model_validate_json(data)
    except ValidationError as error:
        if is_newer(error):
            raise newer_format(storage, _file(number)) from None
        return None
