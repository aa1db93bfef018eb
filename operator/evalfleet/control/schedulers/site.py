"""A site's configuration of its schedulers: their commands, and the default settings for runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Literal

from pydantic import Field, JsonValue

from evalfleet.control.schedulers import detached, dlc, rjob, slurm, volc
from evalfleet.control.schedulers.base import Chosen, Scheduler
from evalfleet.control.schedulers.commands import CallResult, CommandLine, Tools
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schedulers import (
    BLOCKS,
    DLCSettings,
    JobSettings,
    LocalSettings,
    RJOBSettings,
    RunnerSettings,
    SchedulerSettings,
    SlurmSettings,
    VOLCSettings,
    lay_over,
)
from evalfleet_api.schema import Settings
from evalfleet_api.stages import RunnerType
from evalfleet_api.validation import parse

PATH_FIELDS = ("pythonEnvPath", "bashrcPath", "dlcConfigPath", "volcanoConfigPath")
# A run's values for these fields are added to the site's defaults, and cannot remove any.
ADDITIVE_FIELDS = ("extraEnvs", "env", "extraArgs", "mount", "dataSources")

# Each module has COMMANDS and POLL_SECONDS.
_KINDS: dict[RunnerType, tuple[ModuleType, Callable[[CommandLine], Scheduler[Any]]]] = {
    "Local": (detached, detached.Detached),
    "Slurm": (slurm, slurm.Slurm),
    "DLC": (dlc, dlc.DLC),
    "VOLC": (volc, volc.VOLC),
    "RJOB": (rjob, rjob.RJOB),
}


class Offer(Tools, Generic[Chosen]):
    """The site's configuration of one runner."""

    # A run's own settings override these.
    defaults: Chosen | None = None
    # On a bridge, the values that a run may choose for each setting.
    allow: dict[str, list[JsonValue] | Literal["Any"]] = Field({})

    def default_fields(self) -> dict[str, Any]:
        return self.defaults.dump() if self.defaults else {}


class Offers(Settings):
    local: Offer[LocalSettings] | None = None
    slurm: Offer[SlurmSettings] | None = None
    dlc: Offer[DLCSettings] | None = None
    volc: Offer[VOLCSettings] | None = None
    rjob: Offer[RJOBSettings] | None = None

    def of(self, kind: RunnerType) -> Offer[Any] | None:
        offer: Offer[Any] | None = getattr(self, kind.lower(), None)
        return offer

    def by_block(self) -> dict[str, Offer[Any]]:
        """The offered runners, by their field names in a manifest."""
        return {name: offer for name in BLOCKS if (offer := getattr(self, name))}


@dataclass(frozen=True)
class Connection:
    scheduler: Scheduler[Any]
    poll_seconds: float
    grace_seconds: float


class Schedulers:
    def __init__(
        self, offers: Offers, on_call: Callable[[RunnerType, str, float, CallResult], None] = lambda *_: None
    ) -> None:
        self._offers = offers
        self._connections: dict[RunnerType, Connection] = {}
        for kind, (module, make) in _KINDS.items():
            tools = offers.of(kind) or Tools()
            try:
                scheduler = make(CommandLine(module.COMMANDS, tools, partial(on_call, kind)))
            except InvalidInputError as error:
                raise InvalidInputError(f"runners.{kind.lower()}.{error}") from None
            self._connections[kind] = Connection(
                scheduler, tools.poll_seconds or module.POLL_SECONDS, tools.grace_seconds
            )

    def connection(self, kind: RunnerType) -> Connection:
        return self._connections[kind]

    def layered(self, kind: RunnerType, asked: RunnerSettings | None) -> RunnerSettings:
        offer, own = self._offers.of(kind), (asked or RunnerSettings()).of(kind)
        return RunnerSettings.only(
            kind, _over_defaults(offer.defaults, own) if offer and offer.defaults else own
        )

    def resolve(
        self, kind: RunnerType, asked: RunnerSettings | None, gpus: int, root: Path
    ) -> RunnerSettings:
        """A job's settings, with absolute paths. Raises InvalidInputError if it can never be submitted."""
        chosen = self.layered(kind, asked).of(kind)
        if isinstance(chosen, JobSettings) and chosen.conda_env_name and chosen.python_env_path:
            raise InvalidInputError(f"{kind.lower()}: set pythonEnvPath or condaEnvName, not both")
        fields = chosen.dump()
        fields |= {name: str(absolute(root, fields[name])) for name in PATH_FIELDS if name in fields}
        chosen = type(chosen).model_validate(fields)
        self.connection(kind).scheduler.check(chosen, gpus)
        return RunnerSettings.only(kind, chosen)


def _over_defaults(defaults: SchedulerSettings, own: SchedulerSettings) -> SchedulerSettings:
    usual, fields = defaults.dump(), lay_over(defaults, own).dump()
    for name in usual.keys() & ADDITIVE_FIELDS:
        first, more = usual[name], fields[name]
        if name == "env":
            fields[name] = first | more
        elif name != "extraArgs":
            fields[name] = list(dict.fromkeys([*first, *more]))
        elif more != first:
            # Words on a command line may repeat, so none is dropped.
            fields[name] = [*first, *more]
    return parse(type(own), fields)


def absolute(root: Path, path: str) -> Path:
    return root / (Path(path).expanduser() if path.startswith("~/") else path)
