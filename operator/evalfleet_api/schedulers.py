"""The settings of the runners other than Kubernetes.

No field has a default in the schema, because a stage's settings override the run's, which override a
bridge's.
"""

from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, WithJsonSchema

from evalfleet_api.schema import Line, Settings

_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
_PYTHON_ENV = "A virtual environment with evalfleet, as the job sees it. Default: the submitter's own Python."


def as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


# YAML reads an unquoted id or number of minutes as an integer.
Word = Annotated[Line, BeforeValidator(as_text), WithJsonSchema({"x-kubernetes-int-or-string": True})]
Text = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]*$")]
Assignment = Annotated[str, Field(max_length=4096, pattern=rf"^{_VARIABLE}=[^\x00]*$")]
Variables = dict[Annotated[str, Field(pattern=rf"^{_VARIABLE}$")], Text]
Arguments = Annotated[list[Text], Field(max_length=64)]
OneOrMore = Annotated[
    list[Line],
    Field(max_length=64),
    BeforeValidator(_as_list),
    WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True}),
]


class LocalSettings(Settings):
    """For the Local runner."""

    max_workers_per_gpu: int | None = Field(
        None, alias="maxWorkersPerGPU", ge=1, le=64, description="How many tasks may share a GPU. Default: 1."
    )


class JobSettings(Settings):
    """How a scheduler's job finds Python, and what it has in its environment."""

    python_env_path: Line | None = Field(None, description=_PYTHON_ENV)
    bashrc_path: Line | None = Field(None, description="A file that the job sources first.")
    conda_env_name: Line | None = Field(None, description="A conda environment, in place of pythonEnvPath.")
    hf_offline: bool | None = Field(None, description="Use only what is in the Hugging Face cache.")
    extra_envs: list[Assignment] | None = Field(
        None, max_length=128, description="More variables, each as NAME=value. Nothing in them is expanded."
    )


class SlurmSettings(JobSettings):
    """For the Slurm runner. What is not set is left to Slurm."""

    partition: Line | None = Field(None, description="As for sbatch.")
    quotatype: Line | None = Field(None, description="For the sites whose sbatch has --quotatype.")
    qos: Line | None = Field(None, description="As for sbatch.")
    account: Word | None = Field(None, description="As for sbatch.")
    time: Word | None = Field(
        None, description='A job\'s time limit, such as 90 or "1-12:00:00". The next job goes on from there.'
    )
    cpus: int | None = Field(None, ge=1, le=4096, description="CPUs for each task.")
    memory: Word | None = Field(None, description="Memory for each task, such as 64G.")
    extra_args: Arguments | None = Field(None, description="More options for sbatch, each as --name=value.")


class DLCSettings(JobSettings):
    """For Alibaba Cloud's PAI-DLC. It needs workspaceId and workerImage."""

    workspace_id: Word | None = Field(None, description="The workspace.")
    resource_id: Line | None = Field(None, description="The resource quota. Default: public resources.")
    worker_image: Line | None = Field(None, description="The job's image.")
    dlc_config_path: Line | None = Field(None, description="The dlc command's file of credentials.")
    data_sources: list[Line] | None = Field(None, max_length=64, description="The ids of datasets to mount.")
    priority: int | None = Field(None, ge=1, le=9, description="9 is the highest.")
    preemptible: bool | None = Field(None, description="Whether jobs of a higher priority may stop it.")
    worker_cpu: int | None = Field(None, ge=1, description="Default: 8 for each GPU, and at least 12.")
    worker_memory: int | None = Field(
        None, ge=1, description="In GiB. Default: 128 for each GPU, and at least 192."
    )


class Flavor(Settings):
    """A machine type of VOLC."""

    gpus: int = Field(ge=0, description="The GPUs that it has.")
    flavor: Line = Field(description="Its name.")


class VOLCSettings(JobSettings):
    """For Volcano Engine's ML Platform. It needs queueName and volcanoConfigPath."""

    queue_name: Line | None = Field(None, description="The resource queue.")
    volcano_config_path: Line | None = Field(
        None, description="A task's YAML, with a role named worker. That role's Flavor is set for each job."
    )
    preemptible: bool | None = Field(None, description="Whether the job may be preempted.")
    priority: int | None = Field(None, ge=1, le=9, description="9 is the highest.")
    flavors: list[Flavor] | None = Field(
        None,
        min_length=1,
        max_length=32,
        description="A job gets the smallest that has its GPUs. Default: ml.r3i.2xlarge, and ml.pni2l types.",
    )


class RJOBSettings(JobSettings):
    """For a cluster that is scheduled by rjob."""

    task_id: Word | None = Field(None, description="A word for the jobs' names.")
    image: Line | None = Field(None, description="The job's image.")
    mount: OneOrMore | None = Field(None, description="What to mount: one, or a list.")
    env: Variables | None = Field(None, max_length=128, description="More variables, by name.")
    charged_group: Line | None = Field(None, description="As for rjob submit.")
    private_machine: Line | None = Field(None, description="As for rjob submit.")
    replicas: int | None = Field(
        None, ge=1, le=1024, description="As for rjob submit. The first runs the task, and the others end."
    )
    host_network: bool | None = Field(None, description="As for rjob submit.")
    extra_args: Arguments | None = Field(None, description="More arguments for rjob submit.")
    cpu: int | None = Field(None, ge=1, description="For a task with no GPU. Default: 16, as for each GPU.")
    memory: int | None = Field(
        None, ge=1, description="In MB, for a task with no GPU. Default: 160000, as for each GPU."
    )


SchedulerSettings = LocalSettings | SlurmSettings | DLCSettings | VOLCSettings | RJOBSettings
BLOCKS: dict[str, type[SchedulerSettings]] = {
    "local": LocalSettings,
    "slurm": SlurmSettings,
    "dlc": DLCSettings,
    "volc": VOLCSettings,
    "rjob": RJOBSettings,
}
_Layered = TypeVar("_Layered", bound=Settings)


class RunnerSettings(Settings):
    """A block for each runner. Only that of the runner in use is read."""

    local: LocalSettings | None = None
    slurm: SlurmSettings | None = None
    dlc: DLCSettings | None = None
    volc: VOLCSettings | None = None
    rjob: RJOBSettings | None = None

    @staticmethod
    def only(kind: str, settings: SchedulerSettings) -> "RunnerSettings":
        return RunnerSettings.model_validate({kind.lower(): settings})

    def of(self, kind: str) -> SchedulerSettings:
        """The block of a runner type. An absent block counts as empty."""
        block: SchedulerSettings | None = getattr(self, kind.lower())
        return block or BLOCKS[kind.lower()]()


def lay_over(under: _Layered, over: _Layered | None) -> _Layered:
    """Overrides field by field. pythonEnvPath and condaEnvName replace each other."""
    lower, upper = under.dump(), over.dump() if over else {}
    if upper.keys() & {"pythonEnvPath", "condaEnvName"}:
        lower = {
            name: value for name, value in lower.items() if name not in ("pythonEnvPath", "condaEnvName")
        }
    return type(under).model_validate(lower | upper)
