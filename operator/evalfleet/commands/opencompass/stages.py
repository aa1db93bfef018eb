"""Converts `infer` and `eval`: the partitioner, the runner and the task type."""

import re
from typing import Any

from pydantic.alias_generators import to_camel

from evalfleet.commands.opencompass.fields import Fields, given

_PARTITIONERS = {
    "NaivePartitioner": ("Naive", ("n",)),
    "NumWorkerPartitioner": ("NumWorker", ("num_worker", "num_split", "min_task_size", "strategy")),
    "SizePartitioner": ("Size", ("max_task_size", "gen_task_coef", "strategy")),
}
_RUNNERS = {
    "LocalRunner": "Local",
    "LocalAPIRunner": "Local",
    "SlurmRunner": "Slurm",
    "SlurmSequentialRunner": "Slurm",
    "DLCRunner": "DLC",
    "VOLCRunner": "VOLC",
    "RJOBRunner": "RJOB",
}
_TASKS = {
    "infer": {"OpenICLInferTask": "Infer", "OpenICLInferConcurrentTask": "InferConcurrent"},
    "eval": {"OpenICLEvalTask": "Eval", "OpenICLEvalWatchTask": "EvalWatch"},
}
_ENVIRONMENT = ("python_env_path", "bashrc_path", "conda_env_name", "hf_offline", "extra_envs")
_DLC = ("workspace_id", "resource_id", "worker_image", "dlc_config_path", "data_sources", "priority")
_RJOB = ("task_id", "image", "mount", "env", "charged_group", "private_machine", "replicas", "extra_args")
# For each runner: its direct arguments, the name of its nested dict, and that dict's keys.
_SETTINGS = {
    "Local": ((), None, ()),
    "Slurm": (("partition", "quotatype", "qos"), None, ()),
    "DLC": (("preemptible",), "aliyun_cfg", (*_DLC, "worker_cpu", "worker_memory", *_ENVIRONMENT)),
    "VOLC": (
        ("queue_name", "preemptible", "priority"),
        "volcano_cfg",
        ("volcano_config_path", *_ENVIRONMENT),
    ),
    "RJOB": ((), "rjob_cfg", (*_RJOB, "host_network", "cpu", "memory")),
}
_AS_VARIABLES = {
    "huggingface_cache": "HF_HUB_CACHE",
    "torch_cache": "TORCH_HOME",
    "hf_endpoint": "HF_ENDPOINT",
}


def convert_stage(fields: Fields, stage: str) -> dict[str, Any]:
    with fields.inner("partitioner") as cutting:
        partitioner = _partitioner(cutting, stage)
    with fields.inner("runner") as running:
        return given(partitioner=partitioner) | convert_runner(running, stage)


def convert_runner(fields: Fields, stage: str) -> dict[str, Any]:
    """Returns the stage's `runner` and `task`. OpenCompass nests the task inside the runner."""
    with fields.inner("task") as task:
        own = _task(task, stage)
    theirs = fields.kind()
    if theirs is not None and theirs not in _RUNNERS:
        fields.give_up(f"evalfleet has nothing like {theirs}, so the stage has the default runner")
        return own
    fields.pass_over("debug", False)
    runner = fields.take_all(_camel("max_num_workers", "retry"))
    if theirs is None:
        return given(runner=runner) | own
    kind = _RUNNERS[theirs]
    return {"runner": {"type": kind} | runner | given(**{kind.lower(): _block(fields, kind)})} | own


def _partitioner(fields: Fields, stage: str) -> dict[str, Any]:
    theirs = fields.kind()
    if theirs is None:
        return {}
    if theirs not in _PARTITIONERS or (stage == "eval" and theirs != "NaivePartitioner"):
        fields.give_up(f"{theirs} cannot cut this stage, which has the default; that changes no score")
        return {}
    kind, arguments = _PARTITIONERS[theirs]
    return {"type": kind} | fields.take_all(_camel(*arguments))


def _task(fields: Fields, stage: str) -> dict[str, Any]:
    theirs = fields.kind()
    if theirs is not None and theirs not in _TASKS[stage]:
        fields.give_up(f"{theirs} is no task of this stage, which has the default")
        return {}
    watching = {"heartbeat_timeout": "heartbeatTimeoutSeconds"} if theirs == "OpenICLEvalWatchTask" else {}
    return given(task=theirs and _TASKS[stage][theirs]) | fields.take_all(watching)


def _block(fields: Fields, kind: str) -> dict[str, Any]:
    direct, holder, held = _SETTINGS[kind]
    block = fields.take_all(_camel(*direct))
    if kind == "Local":
        block |= fields.take_all({"max_workers_per_gpu": "maxWorkersPerGPU"})
    if kind == "Slurm" and _are_plain_options(fields.table.values.get("extra_command")):
        block |= fields.take_all({"extra_command": "extraArgs"})
    if holder is None:
        return block
    with fields.inner(holder) as settings:
        block |= settings.take_all(_camel(*held))
        variables = settings.take_all(_AS_VARIABLES) if kind != "RJOB" else {}
    env, listed = block.get("env"), block.get("extraEnvs", [])
    if isinstance(env, list):
        env = dict(str(item).partition("=")[::2] for item in env)
    if isinstance(env, dict):
        block["env"] = {name: str(value) for name, value in env.items()}
    if isinstance(listed, list):
        block["extraEnvs"] = [*(f"{name}={value}" for name, value in variables.items()), *listed]
    return given(**block)


def _are_plain_options(words: object) -> bool:
    """OpenCompass passes these to srun through a shell. Only plain long options surely suit sbatch."""
    return isinstance(words, list) and all(
        isinstance(word, str) and re.fullmatch(r"--[\w-]+(=\S+)?", word) for word in words
    )


def _camel(*names: str) -> dict[str, str]:
    return {name: to_camel(name) for name in names}
