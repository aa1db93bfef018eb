"""The requests to one bucket. Each is idempotent, and is retried through an outage.

botocore is called directly, since an error must never pass for an absent file. obstore reports a missing
bucket or a proxy's 404 as one, and a proxy's error page as an empty listing. s3fs holds botocore back to
the few releases that aiobotocore accepts.
"""

import io
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext, suppress
from functools import cache, partial
from typing import Any, BinaryIO, TypeVar

import botocore.session
from botocore.config import Config
from botocore.exceptions import ClientError

from evalfleet_api.errors import StoreError
from evalfleet_api.storage import S3, S3_SCHEME
from evalfleet_store.outages import Patience
from evalfleet_store.s3 import claims, errors
from evalfleet_store.s3.spacing import Spacing

T = TypeVar("T")

# One request takes 5 GiB at most, and a file 10,000 parts.
PART_BYTES = 64 * 2**20
PAGE_KEYS = 1000
_CREATOR = "evalfleet-creator"
_KEY_VARIABLES = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}
_CONFIG = Config(
    connect_timeout=10,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 1},
    max_pool_connections=32,
    # Many servers other than Amazon's do not know the checksums that botocore would add.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_BUCKET_IN_HOST = _CONFIG.merge(Config(s3={"addressing_style": "virtual"}))
_CHANGES = ("put_object", "complete_multipart_upload", "delete_object")


@cache
def _loader() -> Any:
    return botocore.session.get_session().get_component("data_loader")


def _session() -> botocore.session.Session:
    """Sessions share the API's description, which is slow to load: a plan may open a bucket per dataset."""
    for name in _KEY_VARIABLES & os.environ.keys():
        # A Secret made with `echo` ends in a newline, which no header may hold.
        os.environ[name] = os.environ[name].strip()
    session = botocore.session.get_session()
    session.register_component("data_loader", _loader())
    return session


def _connect(settings: S3, config: Config) -> Any:
    # botocore reads only AWS_DEFAULT_REGION.
    region = settings.region or os.environ.get("AWS_REGION")
    client = _session().create_client("s3", endpoint_url=settings.endpoint, region_name=region, config=config)
    client.meta.events.register("before-sign.s3.PutObject", _forbid_overwriting)
    return client


def _forbid_overwriting(request: Any, **_: object) -> None:
    """Adds OSS's header to a creation without If-None-Match. A bucket with versioning ignores it."""
    if f"x-amz-meta-{_CREATOR}" in request.headers and "If-None-Match" not in request.headers:
        request.headers["x-oss-forbid-overwrite"] = "true"


class Bucket:
    def __init__(self, name: str, settings: S3, patience: Patience) -> None:
        self._name = name
        self._patience = patience
        self._server = settings.endpoint or "S3"
        self._settings = settings
        self._has_conditions = True
        try:
            self._client = _connect(settings, _CONFIG)
            self._spacing = Spacing(self._client.meta.endpoint_url)
        except errors.ERRORS as error:
            raise errors.translate(error, self._server, self.address("")) from error
        # AWS_ENDPOINT_URL may hold a password, and this goes into messages.
        self._server = re.sub(r"//[^/]*@", "//", self._client.meta.endpoint_url)

    def address(self, key: str) -> str:
        return f"{S3_SCHEME}{self._name}/{key}".rstrip("/")

    def keys(self, prefix: str) -> Iterator[str]:
        return (item["Key"] for page in self._pages(prefix) for item in page.get("Contents", ()))

    def first_key(self, prefix: str) -> str | None:
        pages = self._pages(prefix, MaxKeys=1)
        return next((item["Key"] for page in pages for item in page.get("Contents", ())), None)

    def folders(self, prefix: str) -> Iterator[str]:
        pages = self._pages(prefix, Delimiter="/")
        return (item["Prefix"] for page in pages for item in page.get("CommonPrefixes", ()))

    def download(self, key: str, file: BinaryIO) -> None:
        """Appends the object to the file. Raises FileNotFoundError."""
        start = file.tell()

        def request() -> None:
            file.truncate(file.seek(start))
            with closing(self._send("get_object", "ETag", Key=key)["Body"]) as body:
                shutil.copyfileobj(body, file, 2**20)

        self._retry(key, request)

    def put(self, key: str, data: bytes) -> None:
        self._ask("put_object", "ETag", Key=key, Body=data)

    def upload(self, key: str, file: BinaryIO) -> None:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        if size <= PART_BYTES:
            self.put(key, file.read())
            return
        upload = {
            "Key": key,
            "UploadId": self._ask("create_multipart_upload", "UploadId", Key=key)["UploadId"],
        }
        try:
            parts = []
            for number, data in enumerate(iter(partial(file.read, PART_BYTES), b""), 1):
                reply = self._ask("upload_part", "ETag", PartNumber=number, Body=data, **upload)
                parts.append({"PartNumber": number, "ETag": reply["ETag"]})
            self._ask("complete_multipart_upload", "ETag", MultipartUpload={"Parts": parts}, **upload)
        except StoreError:
            with suppress(OSError):
                self._ask("abort_multipart_upload", None, **upload)
            raise

    def create(self, key: str, data: bytes) -> bool:
        # Some servers ignore If-None-Match. On those, this check leaves only a short race.
        if self.first_key(key) == key:
            return False
        if self._has_conditions:
            try:
                return self._put_new(key, data, IfNoneMatch="*")
            except errors.UnsupportedError:
                self._has_conditions = False
        with claims.lock(self, key):
            return self.first_key(key) != key and self._put_new(key, data)

    def _put_new(self, key: str, data: bytes, **condition: str) -> bool:
        mark = secrets.token_hex(16)
        try:
            self._ask("put_object", "ETag", Key=key, Body=data, Metadata={_CREATOR: mark}, **condition)
        except FileExistsError:
            # The object may be this request's own, if it was retried after a lost reply.
            reply = self._ask("get_object", "ETag", Key=key)
            reply["Body"].close()
            return (_CREATOR, mark) in ((name.lower(), value) for name, value in reply["Metadata"].items())
        return True

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._ask("delete_object", None, Key=key)

    def _pages(self, prefix: str, **more: object) -> Iterator[dict[str, Any]]:
        arguments = {"Prefix": prefix, "MaxKeys": PAGE_KEYS} | more
        while True:
            page = self._retry(prefix, partial(self._send, "list_objects_v2", "IsTruncated", **arguments))
            yield page
            if not page["IsTruncated"]:
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def _ask(self, operation: str, proof: str | None, **arguments: Any) -> dict[str, Any]:
        key = arguments["Key"]
        with self._spacing.changing(key) if operation in _CHANGES else nullcontext():
            return self._retry(key, partial(self._send, operation, proof, **arguments))

    def _send(self, operation: str, proof: str | None, **arguments: Any) -> dict[str, Any]:
        """`proof` is a field that S3's reply always has, and that a proxy's error page lacks."""
        try:
            reply: dict[str, Any] = getattr(self._client, operation)(Bucket=self._name, **arguments)
        except ClientError as error:
            if not errors.wants_bucket_in_host(error):
                raise
            # botocore puts the bucket in the path for every server but Amazon's.
            self._client = _connect(self._settings, _BUCKET_IN_HOST)
            reply = getattr(self._client, operation)(Bucket=self._name, **arguments)
        if proof is not None and proof not in reply:
            raise errors.not_s3(self._server)
        return reply

    def _retry(self, key: str, request: Callable[[], T]) -> T:
        def translated() -> T:
            try:
                return request()
            except errors.ERRORS as error:
                raise errors.translate(error, self._server, self.address(key)) from error

        return self._patience.retry(translated)
