"""Where a run keeps its files."""

import posixpath
from typing import Annotated

from pydantic import ConfigDict, Field

from evalfleet_api.schema import Line, Settings, rules

S3_SCHEME = "s3://"

ResourceName = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")]


def is_s3(location: str) -> bool:
    return location.startswith(S3_SCHEME)


def joined(location: str, name: str) -> str:
    """In one spelling, so that two runs can be seen to want the same directory."""
    scheme = S3_SCHEME if is_s3(location) else ""
    return scheme + posixpath.normpath(posixpath.join(location.removeprefix(scheme), name))


class S3(Settings):
    """How tasks reach the object store that the run's s3:// paths are in."""

    endpoint: Line | None = Field(None, description="The server's address. Default: Amazon's.")
    region: Line | None = Field(None, description="The bucket's region.")
    secret_name: ResourceName | None = Field(
        None,
        description="A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, which the kubelet hands to "
        "the task pods. Other runners take the keys from their environment.",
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
    work_dir: Line | None = Field(
        None, description="The folder of experiments, or s3://bucket/prefix. Default: outputs/<run name>."
    )
    s3: S3 | None = None
    cache_claim_name: ResourceName | None = Field(
        None,
        description="A claim in which pods keep what they download from the Hub, so that it is fetched once. "
        "It may be claimName, and runs may share it.",
    )
