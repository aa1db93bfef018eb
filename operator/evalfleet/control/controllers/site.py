"""Where the controllers run: on a cluster, or under `evalfleet run`."""

from dataclasses import dataclass, field

from evalfleet.control.policy import Policy
from evalfleet_api.stages import Runner, RunnerType


@dataclass(frozen=True)
class Site:
    # The runner of a stage that names none.
    runner: RunnerType
    # The GPUs of this machine, for the Local runner. A cluster's free GPUs are not known.
    gpus: int | None = None
    # The policy never affects how tasks are cut, so a plan's tasks survive a change of policy.
    policy: Policy = field(default_factory=Policy)

    def type_of(self, runner: Runner) -> RunnerType:
        """Without a cluster, tasks that would be pods run as local processes."""
        return self.runner if runner.type in (None, "Kubernetes") else runner.type

    def place_of(self, runner: Runner) -> tuple[RunnerType, str | None]:
        """The runner's type, and the bridge through which a cluster reaches that runner."""
        kind = self.type_of(runner)
        return kind, runner.bridge if self.runner == "Kubernetes" and kind != "Kubernetes" else None
