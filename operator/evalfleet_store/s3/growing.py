"""Appending to a file in S3 by uploading pieces, and reading such a file back."""

import threading
from contextlib import suppress
from typing import BinaryIO

from evalfleet_api.errors import StoreAwayError
from evalfleet_store.s3 import pieces
from evalfleet_store.s3.bucket import Bucket
from evalfleet_store.s3.pieces import Piece

# A kill loses what was appended in this time, plus the time of one request.
SEND_SECONDS = 2.0
_READS = 20


class S3Appender:
    """A thread sends what was appended, so the work goes on through an outage, and `close` waits for it."""

    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket = bucket
        self._key = key
        self._lock = threading.Lock()
        # This holds the file from `_kept_from` on: unsent bytes, and those that a larger piece may repeat.
        self._kept = bytearray()
        self._kept_from = 0
        self._sent = 0
        self._stored: list[Piece] = []
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_sending, name="segment sender", daemon=True).start()

    def append(self, data: bytes) -> None:
        with self._lock:
            self._kept += data
        if self._error:
            raise self._error

    def close(self) -> None:
        try:
            self._closing.set()
            self._closed.wait()
        finally:
            # The wait is repeated after a signal, since the thread would die with the process.
            self._closing.set()
            self._closed.wait()
        if self._error:
            raise self._error

    def _keep_sending(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(SEND_SECONDS)
            try:
                self._send(is_last)
                self._error = None
            except Exception as error:
                self._error = error
        self._closed.set()

    def _send(self, is_last: bool) -> None:
        with self._lock:
            end = self._kept_from + len(self._kept)
            is_whole = is_last and end <= pieces.LARGEST_BYTES
            if end == (0 if is_whole else self._sent):
                return
            piece = Piece(0, end) if is_whole else pieces.next_piece(self._stored, self._sent, end)
            data = bytes(self._kept[piece.start - self._kept_from :])
        self._bucket.put(self._key if is_whole else piece.key(self._key), data)
        replaced = [old for old in self._stored if old.start >= piece.start]
        self._sent = end
        self._stored = pieces.mergeable(
            [*(old for old in self._stored if old.start < piece.start), piece], end
        )
        with self._lock:
            needed_from = self._stored[0].start if self._stored else end
            del self._kept[: needed_from - self._kept_from]
            self._kept_from = needed_from
        # Readers skip a piece that is left behind.
        with suppress(OSError):
            for old in replaced:
                self._bucket.delete(old.key(self._key))


def download(bucket: Bucket, key: str, file: BinaryIO) -> None:
    """Fills an empty file with at least what had been sent when this was called."""
    bucket.download(key, file)
    if file.tell():
        return
    for _ in range(_READS):
        found = list(filter(None, map(pieces.piece_named, bucket.keys(key + pieces.MARK))))
        # The writer may have closed it, and removed its pieces, before they were listed.
        bucket.download(key, file)
        if file.tell():
            return
        try:
            end = 0
            for piece in pieces.cover(found):
                file.seek(file.tell() - max(0, end - piece.start))
                bucket.download(piece.key(key), file)
                end = piece.end
            return
        except FileNotFoundError:
            # The writer has merged that piece into a larger one.
            file.truncate(file.seek(0))
    raise StoreAwayError(f"{bucket.address(key)} changes faster than it can be read")
