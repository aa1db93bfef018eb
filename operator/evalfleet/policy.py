"""What an administrator sets for the runs of a cluster: the chart's `runDefaults` and `runLimits`."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from pydantic import Field

from evalfleet_api.evalrun import EvalRunSpec, TimeToLive
from evalfleet_api.pods import PodSettings
from evalfleet_api.schema import Line, Settings
from evalfleet_api.work import Confinement

# A task's file carries its limits, so a run may not put another in its place.
TASK_FOLDER = "/etc/evalfleet"
TASK_VOLUME = "evalfleet-task"

_ACCELERATOR = re.compile(r"gpu|^nvidia\.com/", re.IGNORECASE)


class RunDefaults(Settings):
    # Beneath every run's own pod settings.
    pod: PodSettings = PodSettings()
    ttl_seconds_after_finished: TimeToLive | None = None


class RunLimits(Settings):
    """They bind the tasks that are pods. A bridge has limits of its own."""

    # Patterns, for the images that a run names. None is any image.
    allowed_images: list[Line] = Field([])
    max_gpus: int | None = Field(None, alias="maxGPUs", ge=0)
    allow_code: bool = False
    allow_remote_code: bool = False
    allow_launch: bool = True
    # Folders of the image that a run may name, beside its volumes.
    directories: list[Line] = Field([])

    def confinement(self, volumes: Iterable[str]) -> Confinement:
        return Confinement(
            set_by="operator",
            directories=[*volumes, *self.directories],
            may_launch=self.allow_launch,
            may_run_code=self.allow_code,
            may_run_remote_code=self.allow_remote_code,
        )


class Policy(Settings):
    run_defaults: RunDefaults = RunDefaults()
    run_limits: RunLimits = RunLimits()

    def refusal(self, spec: EvalRunSpec, *, infers_in_pods: bool) -> str | None:
        """Consent to code is checked by the Plan task, which knows what the benchmarks bring."""
        cap, models = self.run_limits.max_gpus, spec.models_and_judges if infers_in_pods else []
        for model in models:
            if cap is not None and model.gpus > cap:
                return f"model {model.name} has gpus: {model.gpus}, but this cluster allows a run {cap}"
        runners = [spec.runner, *(stage.runner for stage in (spec.infer, spec.eval) if stage)]
        pods = [item.pod for item in (*runners, *models) if item and item.pod]
        gpu_names = [pod.gpu_resource_name for pod in pods]
        return next(filter(None, (self.pod_refusal(pod, gpu_names) for pod in pods)), None)

    def pod_refusal(self, pod: PodSettings, gpu_names: Iterable[str | None] = ()) -> str | None:
        allowed = self.run_limits.allowed_images
        if allowed and pod.image and not any(fnmatchcase(pod.image, pattern) for pattern in allowed):
            return (
                f"this cluster does not allow pod.image {pod.image}; remove it, or use {', '.join(allowed)}"
            )
        if self.run_limits.max_gpus is not None:
            counted = {*gpu_names, pod.gpu_resource_name, self.run_defaults.pod.gpu_resource_name}
            for amounts in (pod.resources or {}).values():
                for name in amounts if isinstance(amounts, dict) else ():
                    if name in counted or _ACCELERATOR.search(name):
                        return (
                            f"this cluster counts a run's GPUs; set a model's gpus, not pod.resources' {name}"
                        )
        paths = (posixpath.normpath(f"/{mount.get('mountPath')}/") for mount in pod.volume_mounts or ())
        if any(volume.get("name") == TASK_VOLUME for volume in pod.volumes or ()) or any(
            f"/{path.lstrip('/')}/".startswith(f"{TASK_FOLDER}/") for path in paths
        ):
            return f"the volume {TASK_VOLUME} and the folder {TASK_FOLDER} are evalfleet's own; choose others"
        return None
