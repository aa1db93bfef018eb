"""The schema of a bridge's configuration file."""

import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, PrivateAttr, model_validator

from evalfleet.control.manifest import read_settings
from evalfleet.control.schedulers.site import PATH_FIELDS, Offers, absolute
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schedulers import BLOCKS
from evalfleet_api.schema import Line, Settings
from evalfleet_api.stages import BridgeName
from evalfleet_api.storage import S3Offer
from evalfleet_api.work import Confinement

Namespace = Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]


class BridgeConfig(Settings):
    """Relative paths start at `root`. A relative `root` starts at the configuration file's folder."""

    name: BridgeName
    root: Line
    namespaces: list[Namespace] = Field(min_length=1, max_length=64)
    kubeconfig: Line
    context: Line | None = None
    runners: Offers
    directories: list[Line] = Field([])
    s3: list[S3Offer] = Field([])
    api_keys: dict[str, list[Line]] = Field({})
    allow_launch: bool = False
    allow_code: bool = False
    allow_remote_code: bool = False
    state_dir: Line = ".evalfleet"
    max_jobs: int = Field(256, ge=1)
    lease_seconds: int = Field(40, ge=3, le=3600)
    progress_reads_per_second: float = Field(10, gt=0)
    _file: Path = PrivateAttr()

    @property
    def root_path(self) -> Path:
        return absolute(self._file.parent, self.root)

    def path(self, path: str) -> Path:
        return absolute(self.root_path, path)

    def confinement(self) -> Confinement:
        """The limits on tasks. The bridge's own files are hidden from them, even inside an allowed folder."""
        own = [self._file, self.path(self.kubeconfig), self.path(self.state_dir)]
        for offer in self.runners.by_block().values():
            defaults = offer.default_fields()
            own += [self.path(defaults[field]) for field in PATH_FIELDS if field in defaults]
        return Confinement(
            directories=[
                os.path.realpath(path) for path in (self.root_path, *map(self.path, self.directories))
            ],
            hidden=[os.path.realpath(path) for path in own],
            s3=self.s3,
            api_keys=self.api_keys,
            may_launch=self.allow_launch,
            may_run_code=self.allow_code,
            may_run_remote_code=self.allow_remote_code,
        )

    @model_validator(mode="after")
    def _offers_something_and_allows_only_what_exists(self) -> Self:
        offers = self.runners.by_block()
        if not offers:
            raise ValueError(f"runners: offer at least one of {', '.join(BLOCKS)}, if only as `local: {{}}`")
        for name, offer in offers.items():
            known = [field.alias or "" for field in BLOCKS[name].model_fields.values()]
            if unknown := sorted(offer.allow.keys() - set(known)):
                raise ValueError(
                    f"runners.{name}.allow.{unknown[0]}: unknown setting; use {', '.join(known)}"
                )
        return self


def read_config(file: Path) -> BridgeConfig:
    config = read_settings(file, BridgeConfig)
    config._file = file.absolute()
    if not config.root_path.is_dir():
        raise InvalidInputError(f"{file}: root: {config.root_path} is not a folder; make it")
    if not config.path(config.kubeconfig).is_file():
        raise InvalidInputError(f"{file}: kubeconfig: there is no file {config.path(config.kubeconfig)}")
    return config
