"""A result station: answers that experiments and people share, under the same keys.

    station.json
    answers/<model identity>/<layer>/<segment>.jsonl

No answer in it is ever changed or removed, so publishers need no lock and no right to each other's files.
To overwrite is to add a higher layer. The highest layer wins, and within one the first answer.
"""

import errno
import posixpath
import secrets
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Literal

from evalfleet_api.errors import InvalidInputError, StoreError, StoreRefusedError
from evalfleet_api.evalrun import Station
from evalfleet_api.schema import Record
from evalfleet_api.storage import is_s3
from evalfleet_store import answers
from evalfleet_store.experiment import encode_document, read_record
from evalfleet_store.requests import Answer
from evalfleet_store.storage import Storage, write_bytes

_MARKER = "station.json"


class _Marker(Record):
    format_version: Literal[1] = 1


class ResultStation:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def exists(self) -> bool:
        """Raises PermanentError for a station of a newer format."""
        return read_record(self.storage, _MARKER, _Marker) is not None

    def create(self) -> None:
        if not self.exists():
            self.storage.create(_MARKER, encode_document(_Marker().dump()))

    def prepare(self, settings: Station, open_parent: Callable[[], Storage]) -> bool:
        """Refuses, before any work, a station that the run could not use. Returns whether it existed."""
        try:
            existed = self.exists()
            if not (existed or settings.create or self._is_meant_to_be_new(settings, open_parent)):
                raise InvalidInputError(
                    f"there is no station at {self.storage.location}; check the path, "
                    "or make one there with station.create: true or --station-create"
                )
            if not existed:
                self.create()
            elif not settings.read:
                self._try_writing()
        except StoreError:
            raise
        except OSError as error:
            raise InvalidInputError(
                f"station {settings.path}: {error.strerror}; name a writable folder"
            ) from None
        return existed

    def _is_meant_to_be_new(self, settings: Station, open_parent: Callable[[], Storage]) -> bool:
        """True for an empty folder, or when publishing with no station nearby that could have been meant."""
        storage = self.storage
        if (
            not is_s3(storage.location)
            and storage.exists("")
            and not (storage.folders() or storage.files(""))
        ):
            return True
        if settings.read:
            return False
        # A task may have no access to the parent folder.
        with suppress(InvalidInputError, StoreRefusedError, PermissionError):
            parent = open_parent()
            return not any(parent.exists(posixpath.join(name, _MARKER)) for name in ("", *parent.folders()))
        return True

    def _try_writing(self) -> None:
        probe = f"answers/.{secrets.token_hex(8)}"
        write_bytes(self.storage, probe, b"")
        # Publishers need no permission to delete.
        with suppress(OSError):
            self.storage.delete(probe)

    def segments(self, identity: str) -> list[str]:
        """A model's segments, in order of precedence."""
        return sorted(answers.segments(self.storage, f"answers/{identity}"), key=_layer, reverse=True)

    def publish(self, identity: str, offered: Mapping[str, Answer], *, overwrite: Container[str]) -> int:
        """Only the keys in `overwrite` replace an entry. Returns how many answers were added or replaced."""
        if not self.exists():
            # A station created now might be on a disk that disappears with the task.
            raise InvalidInputError("it is not there for the task that summarises")
        segments = self.segments(identity)
        there = answers.first_answers(self.storage, segments, offered)
        new = [answer for key, answer in offered.items() if key not in there]
        differing = [
            offered[key] for key, answer in there.items() if key in overwrite and offered[key] != answer
        ]
        # New answers go to layer 0, where they lose to any that somebody published in the meantime.
        for layer, entries in ((0, new), (1 + max(map(_layer, segments), default=0), differing)):
            if entries:
                with self.storage.writer(
                    f"answers/{identity}/{layer}/{answers.segment_name(identity)}"
                ) as file:
                    file.writelines(map(answers.encode, entries))
        return len(new) + len(differing)


def only_reads(settings: Station, error: Exception) -> bool:
    """Whether publishing failed only because a run that reads the station has read-only access."""
    if isinstance(error, StoreRefusedError):
        is_denied = not error.may_pass
    else:
        is_denied = isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
    return is_denied and settings.read and not settings.overwrite


def _layer(segment: str) -> int:
    folder = segment.split("/")[-2]
    return int(folder) if folder.isdecimal() else 0
