"""Storage for a dry run."""

import io
from contextlib import AbstractContextManager
from typing import BinaryIO

from evalfleet_store.storage import Appender, Storage


class _NullFile(io.BytesIO):
    def write(self, data: object, /) -> int:
        return memoryview(data).nbytes  # type: ignore[arg-type]

    def append(self, data: bytes) -> None:
        return None


class DryStorage:
    """Reads what is there, and discards every write."""

    def __init__(self, real: Storage) -> None:
        self._real = real
        self.exists = real.exists
        self.files = real.files
        self.folders = real.folders
        self.reader = real.reader

    @property
    def location(self) -> str:
        return self._real.location

    def child(self, path: str) -> "DryStorage":
        return DryStorage(self._real.child(path))

    def writer(self, path: str) -> AbstractContextManager[BinaryIO]:
        return _NullFile()

    def create(self, path: str, data: bytes) -> bool:
        return not self.exists(path)

    def appender(self, path: str) -> Appender:
        return _NullFile()

    def delete(self, path: str) -> None:
        return None
