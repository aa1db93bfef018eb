"""A tree of files under a prefix of a bucket."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.storage import S3, split_s3
from evalfleet_store.outages import Patience
from evalfleet_store.s3 import growing
from evalfleet_store.s3.bucket import Bucket
from evalfleet_store.s3.claims import is_claim
from evalfleet_store.s3.pieces import piece_named

_IN_MEMORY_BYTES = 16 * 2**20


def open_s3(location: str, settings: S3, patience: Patience) -> "S3Storage":
    try:
        bucket, prefix = split_s3(location)
    except ValueError as error:
        raise InvalidInputError(str(error)) from None
    return S3Storage(Bucket(bucket, settings, patience), prefix)


class S3Storage:
    """Reads and writes go through a temporary file, so that no request stays open while the caller works."""

    def __init__(self, bucket: Bucket, prefix: str) -> None:
        self._bucket = bucket
        self._root = prefix

    @property
    def location(self) -> str:
        return self._bucket.address(self._root)

    def child(self, path: str) -> "S3Storage":
        return S3Storage(self._bucket, self._key(path))

    def exists(self, path: str) -> bool:
        # This uses a listing, since the reply to HEAD cannot tell a missing file from a missing bucket.
        key = self._key(path)
        first = self._bucket.first_key(key)
        return first is not None and (first == key or self._bucket.first_key(self._inside(path)) is not None)

    def files(self, folder: str) -> list[str]:
        root = self._inside("")
        return sorted(
            key.removeprefix(root) for key in self._bucket.keys(self._inside(folder)) if _is_file(key)
        )

    def folders(self) -> list[str]:
        root = self._inside("")
        names = {folder.removeprefix(root).rstrip("/") for folder in self._bucket.folders(root)}
        return sorted(names - {"", ".", ".."})

    def reader(self, path: str) -> BinaryIO:
        with ExitStack() as on_failure:
            file = on_failure.enter_context(_spool())
            growing.download(self._bucket, self._key(path), file)
            file.seek(0)
            on_failure.pop_all()
        return file

    @contextmanager
    def writer(self, path: str) -> Iterator[BinaryIO]:
        key = self._key(path)
        with _spool() as file:
            yield file
            self._bucket.upload(key, file)

    def create(self, path: str, data: bytes) -> bool:
        return self._bucket.create(self._key(path), data)

    def appender(self, path: str) -> growing.S3Appender:
        if not self.create(path, b""):
            raise FileExistsError(f"{self.location}/{path} exists")
        return growing.S3Appender(self._bucket, self._key(path))

    def delete(self, path: str) -> None:
        self._bucket.delete(self._key(path))

    def _key(self, path: str) -> str:
        # Some servers resolve such paths, and a plan's paths may have been written by anyone.
        if ".." in path.split("/") or "\\" in path:
            raise InvalidInputError(f"{path} leads outside {self.location}")
        return "/".join(part for part in f"{self._root}/{path}".split("/") if part not in ("", "."))

    def _inside(self, folder: str) -> str:
        key = self._key(folder)
        return key and f"{key}/"


def _is_file(key: str) -> bool:
    """Consoles make an empty object whose name ends in a slash, to stand for a folder."""
    name = key.rpartition("/")[2]
    return name != "" and not name.startswith(".") and piece_named(name) is None and not is_claim(name)


def _spool() -> BinaryIO:
    return cast(BinaryIO, SpooledTemporaryFile(_IN_MEMORY_BYTES))
