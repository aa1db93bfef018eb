"""How a stage's work is cut into tasks, and where those run."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from evalfleet_api.pods import PodSettings, layer_pods
from evalfleet_api.schedulers import BLOCKS, RunnerSettings, lay_over
from evalfleet_api.schema import Settings, rules

MAX_TASKS = 5000
DEFAULT_WORKERS = 16
DEFAULT_SCHEDULER_WORKERS = 32
DEFAULT_RETRY = 2
DEFAULT_HEARTBEAT_TIMEOUT_SECONDS = 60
DEFAULT_STALL_TIMEOUT_SECONDS = 900
DEFAULT_LOAD_TIMEOUT_SECONDS = 7200
DEFAULT_TASK_SIZE = {"Rows": 40_000, "Tokens": 1_000_000}

RunnerType = Literal["Kubernetes", "Local", "Slurm", "DLC", "VOLC", "RJOB"]
BridgeName = Annotated[str, Field(max_length=40, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]

_ARGUMENTS = {
    "Naive": ("n",),
    "NumWorker": ("numWorker", "numSplit", "minTaskSize", "strategy"),
    "Size": ("maxTaskSize", "genTaskCoef", "cost", "strategy"),
}
_ALL_ARGUMENTS = sorted({name for names in _ARGUMENTS.values() for name in names})
_EVAL_IS_WHOLE = "a score is taken over a whole dataset, so eval cannot split one; use the Naive partitioner"
_TOKENS_NEED_NO_COEFFICIENT = "cost Tokens measures each request, and has no use for genTaskCoef; remove it"


def _takes_only(kind: str) -> str:
    return f"the {kind} partitioner takes only {', '.join(_ARGUMENTS[kind])}"


def _argument_rule(kind: str) -> tuple[str, str]:
    foreign = " || ".join(f"has(self.{name})" for name in _ALL_ARGUMENTS if name not in _ARGUMENTS[kind])
    return f"self.type != '{kind}' || !({foreign})", _takes_only(kind)


class Partitioner(Settings):
    """How each model's unanswered rows are cut into tasks. It never changes a prompt or a score."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            *map(_argument_rule, _ARGUMENTS),
            (
                "!(has(self.genTaskCoef) && has(self.cost) && self.cost == 'Tokens')",
                _TOKENS_NEED_NO_COEFFICIENT,
            ),
        )
    )

    type: Literal["Naive", "NumWorker", "Size"] = Field(
        description="Naive keeps datasets whole. NumWorker deals shards of each to a number of tasks. "
        "Size makes tasks of a bounded cost."
    )
    n: int | None = Field(None, ge=1, description="Naive: datasets in one task. Default: 1.")
    unquoted_n: int | None = Field(
        None,
        alias="false",
        ge=1,
        description="The same as n. kubectl reads an unquoted key n as false, and sends it under this name.",
    )
    num_worker: int | None = Field(
        None, ge=1, le=MAX_TASKS, description="NumWorker: tasks for each model. Default: 8."
    )
    num_split: int | None = Field(
        None, ge=1, le=MAX_TASKS, description="NumWorker: shards of each dataset. Default: numWorker."
    )
    min_task_size: int | None = Field(
        None, ge=1, description="NumWorker: the fewest rows in a shard, but for the last. Default: 16."
    )
    max_task_size: int | None = Field(
        None, ge=1, description="Size: the most cost in one task. Default: 40000, or a million Tokens."
    )
    gen_task_coef: int | None = Field(
        None,
        ge=1,
        description="Size: the cost of one generation, where a choice to score costs 1. Default: 20.",
    )
    cost: Literal["Rows", "Tokens"] | None = Field(
        None,
        description="Size: Rows (default) counts requests. Tokens balances the tasks on the tokens that "
        "planning measured, and keeps prompts that share a prefix together.",
    )
    strategy: Literal["heuristic", "split"] | None = Field(
        None, description="heuristic (default) combines shards into tasks. split makes a task of each."
    )

    @property
    def task_size(self) -> int:
        return self.max_task_size or DEFAULT_TASK_SIZE[self.cost or "Rows"]

    @model_validator(mode="before")
    @classmethod
    def _restore_n(cls, data: Any) -> Any:
        if isinstance(data, dict) and "false" in data:
            return {"n": data["false"]} | {key: value for key, value in data.items() if key != "false"}
        return data

    @model_validator(mode="after")
    def _arguments_suit_the_type(self) -> Self:
        if set(self.dump()) - {"type", *_ARGUMENTS[self.type]}:
            raise ValueError(_takes_only(self.type))
        if self.cost == "Tokens" and self.gen_task_coef is not None:
            raise ValueError(_TOKENS_NEED_NO_COEFFICIENT)
        return self


class Runner(RunnerSettings):
    """Where tasks run, and how many at once."""

    type: RunnerType | None = Field(
        None, description="Default: Kubernetes under the operator, and Local under `evalfleet run`."
    )
    bridge: BridgeName | None = Field(
        None, description="On a cluster, the bridge that runs the tasks of any type but Kubernetes."
    )
    max_num_workers: int | None = Field(
        None,
        ge=1,
        le=MAX_TASKS,
        description=f"The most tasks at once. Default: {DEFAULT_WORKERS}, "
        f"or {DEFAULT_SCHEDULER_WORKERS} on Slurm, DLC, VOLC and RJOB.",
    )
    max_gpus: int | None = Field(
        None, alias="maxGPUs", ge=0, description="The most GPUs that the run asks for at once."
    )
    retry: int | None = Field(
        None,
        ge=0,
        le=100,
        description=f"How often a failed task is started again. Default: {DEFAULT_RETRY}. "
        "An eviction does not count, and a permanent error is not retried.",
    )
    stall_timeout_seconds: int | None = Field(
        None,
        ge=0,
        le=10**7,
        description="A task that makes no progress for this long is stopped, and has failed an attempt. "
        f"With 0 it is only shown as stalled. Default: {DEFAULT_STALL_TIMEOUT_SECONDS}.",
    )
    load_timeout_seconds: int | None = Field(
        None,
        ge=0,
        le=10**7,
        description="The same for a task that is still loading its model, planning or summarising, "
        f"where no progress can be seen. 0 is no limit. Default: {DEFAULT_LOAD_TIMEOUT_SECONDS}.",
    )
    pod: PodSettings | None = None

    @property
    def is_scheduled(self) -> bool:
        """Whether the tasks go to a scheduler other than Kubernetes."""
        return self.type not in (None, "Kubernetes", "Local")

    @property
    def workers(self) -> int:
        return self.max_num_workers or (DEFAULT_SCHEDULER_WORKERS if self.is_scheduled else DEFAULT_WORKERS)


def layer_runners(under: Runner | None, over: Runner | None) -> Runner:
    layers = [runner for runner in (under, over) if runner]
    fields = {name: value for runner in layers for name, value in runner.dump().items()}
    for name in BLOCKS:
        if under and over and getattr(under, name):
            fields[name] = lay_over(getattr(under, name), getattr(over, name))
    return Runner.model_validate(fields | {"pod": layer_pods(*(runner.pod for runner in layers))})


class InferStage(Settings):
    """The stage that asks the models."""

    partitioner: Partitioner | None = Field(
        None, description="Default: as many tasks for a model as there are workers to gain from."
    )
    runner: Runner | None = Field(None, description="Laid over spec.runner.")
    task: Literal["Infer", "InferConcurrent"] | None = Field(
        None,
        description="For API models. InferConcurrent (default) starts a dataset while the last answers of "
        "another are awaited. Infer, which local models always use, ends one first.",
    )


class EvalStage(Settings):
    """The stage that grades the answers. Planning and summarising use its runner too."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            ("!has(self.partitioner) || self.partitioner.type == 'Naive'", _EVAL_IS_WHOLE)
        )
    )

    partitioner: Partitioner | None = Field(None, description="Default: a task for each model and dataset.")
    runner: Runner | None = Field(None, description="Laid over spec.runner.")
    task: Literal["Eval", "EvalWatch"] | None = Field(
        None,
        description="Eval (default) starts a task when a dataset is answered. "
        "EvalWatch is one task beside inference, which grades each as it completes.",
    )
    heartbeat_timeout_seconds: int | None = Field(
        None,
        ge=1,
        le=10**7,
        description="After this long with no sign of inference, EvalWatch ends and leaves the rest to Eval "
        f"tasks. Default: {DEFAULT_HEARTBEAT_TIMEOUT_SECONDS}.",
    )

    @model_validator(mode="after")
    def _keeps_datasets_whole(self) -> Self:
        if self.partitioner and self.partitioner.type != "Naive":
            raise ValueError(_EVAL_IS_WHOLE)
        return self
