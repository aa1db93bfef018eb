"""Where the controllers run: on a cluster, or under `evalfleet run`."""

from dataclasses import dataclass, field

from evalfleet.control.policy import Policy
from evalfleet_api.stages import Runner, RunnerType


@dataclass(frozen=True)
class Site:
    # Of a stage that names none.
    runner: RunnerType
    # The GPUs of this machine, for the Local runner. A cluster's free GPUs are not known.
    gpus: int | None = None
    # It never shapes a plan's tasks, which must stay the same when the administrator changes it.
    policy: Policy = field(default_factory=Policy)

    def type_of(self, runner: Runner) -> RunnerType:
        """With no cluster, what would be pods are processes."""
        return self.runner if runner.type in (None, "Kubernetes") else runner.type

    def place_of(self, runner: Runner) -> tuple[RunnerType, str | None]:
        """The type, and the bridge through which a cluster reaches it."""
        kind = self.type_of(runner)
        return kind, runner.bridge if self.runner == "Kubernetes" and kind != "Kubernetes" else None
