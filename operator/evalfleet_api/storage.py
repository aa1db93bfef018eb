"""Where a run keeps its files."""

import posixpath
import re
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from evalfleet_api.schema import Line, Settings, rules

S3_SCHEME = "s3://"
_OUTAGE_SECONDS = 900
_BUCKET = r"[A-Za-z0-9][-._A-Za-z0-9]{1,254}"
_ENDPOINT = r"^https?://[^/?#@\s]+(/[^?#@\s]*)?$"

ResourceName = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")]


def is_s3(location: str) -> bool:
    return location.startswith(S3_SCHEME)


def joined(location: str, name: str) -> str:
    """Joins and normalises, so that two runs that name the same directory can be compared."""
    scheme = S3_SCHEME if is_s3(location) else ""
    return scheme + posixpath.normpath(posixpath.join(location.removeprefix(scheme), name))


def split_s3(location: str) -> tuple[str, str]:
    """The bucket, and the prefix without a slash at either end. Raises ValueError."""
    bucket, *parts = location.removeprefix(S3_SCHEME).split("/")
    if not is_s3(location) or not re.fullmatch(_BUCKET, bucket):
        # The address is not quoted, since it may hold keys.
        raise ValueError(
            "write s3://bucket/prefix; the server goes in storage.s3.endpoint, and keys go in no address"
        )
    if ".." in parts:
        raise ValueError("an s3:// address cannot hold `..`; write the prefix out")
    if "\\" in location:
        # Some servers read a backslash as a slash, and would then resolve a `..` beside it.
        raise ValueError("an s3:// address cannot hold a backslash; use /")
    return bucket, "/".join(part for part in parts if part not in ("", "."))


def _is_location(location: str) -> str:
    if is_s3(location):
        split_s3(location)
    return location


def _is_s3_location(location: str) -> str:
    split_s3(location)
    return location


def _is_endpoint(address: str) -> str:
    if not re.match(_ENDPOINT, address):
        raise ValueError("write http(s)://host[:port], with no keys and no query in it")
    return address


# A path, or an s3:// address.
Location = Annotated[Line, AfterValidator(_is_location)]
Endpoint = Annotated[
    str, Field(max_length=1024, json_schema_extra={"pattern": _ENDPOINT}), AfterValidator(_is_endpoint)
]


class S3(Settings):
    """How tasks reach the object store that the run's s3:// paths are in."""

    endpoint: Endpoint | None = Field(None, description="The server's address. Default: Amazon's.")
    region: str | None = Field(None, pattern=r"^[A-Za-z0-9-]{1,63}$", description="The bucket's region.")
    secret_name: ResourceName | None = Field(
        None,
        description="A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, which the kubelet hands to "
        "the task pods. Other runners take the keys from their environment.",
    )
    outage_timeout_seconds: int | None = Field(
        None,
        ge=1,
        le=86400,
        description="How long a task waits for a store that is away, and keeps its answers in memory. "
        f"Default: {_OUTAGE_SECONDS}.",
    )

    @property
    def patience_seconds(self) -> int:
        return self.outage_timeout_seconds or _OUTAGE_SECONDS


class S3Offer(Settings):
    """The locations in an object store that a bridge lets runs use with the bridge's keys."""

    # None means the endpoint in the bridge's environment, or else Amazon's.
    endpoint: Endpoint | None = None
    prefixes: list[Annotated[Line, AfterValidator(_is_s3_location)]]

    def covers(self, location: str, s3: S3) -> bool:
        if (self.endpoint or "").rstrip("/") != (s3.endpoint or "").rstrip("/"):
            return False
        return ".." not in location.split("/") and any(
            f"{joined(location, '')}/".startswith(f"{joined(prefix, '')}/") for prefix in self.prefixes
        )


class Storage(Settings):
    """Where the run reads and writes. It cannot be changed afterwards."""

    model_config = ConfigDict(
        json_schema_extra=rules(("self == oldSelf", "storage cannot be changed; make a new run"))
    )

    claim_name: ResourceName | None = Field(
        None,
        description="A PersistentVolumeClaim in the run's namespace. Relative paths start at its root. "
        "On a bridge they start at its root, and under `evalfleet run` at the manifest.",
    )
    work_dir: Location | None = Field(
        None, description="The folder of experiments, or s3://bucket/prefix. Default: outputs/<run name>."
    )
    shared: bool | None = Field(
        None,
        description="Use workDir though it belongs to another namespace. The runs of both then continue "
        "each other's experiments, and are each other's baselines. Default: false.",
    )
    s3: S3 | None = None
    cache_claim_name: ResourceName | None = Field(
        None,
        description="A claim in which pods keep what they download from the Hub, so that it is fetched once. "
        "It may be claimName, and runs may share it.",
    )
