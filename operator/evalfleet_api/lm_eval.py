"""How a manifest names tasks of lm-evaluation-harness."""

import re
from typing import Annotated

from pydantic import Field

from evalfleet_api.schema import JsonObject, Line, Settings, Template

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Mark = Annotated[str, Field(min_length=1, max_length=256)]


class Seeds(Settings):
    """The harness's seeds. Each defaults to the run's `seed`, or to the harness's own if that is 0."""

    python: Seed | None = Field(None, description="For Python's random. The harness's own is 0.")
    numpy: Seed | None = Field(None, description="For NumPy. The harness's own is 1234.")
    few_shot: Seed | None = Field(None, description="For drawing examples. The harness's own is 1234.")


class LmEval(Settings):
    """Tasks of lm-evaluation-harness, which gives their prompts, filters and metrics."""

    task: Line = Field(
        description="A task, a group, a tag, a pattern such as blimp_*, or a task's YAML file."
    )
    include_path: Line | None = Field(
        None, description="A folder of your own task files. They are code, so a cluster must allow that."
    )
    apply_chat_template: bool | None = Field(
        None,
        description="Whether prompts are conversations. "
        "Default: only for a Chat API, and for a model with `chatTemplate: Always`.",
    )
    few_shot_as_multiturn: bool | None = Field(
        None, description="Whether each example is a turn of its own in a conversation. Default: true."
    )
    system_instruction: Template | None = Field(None, description="A system message, as plain text.")
    gen_kwargs: JsonObject | None = Field(
        None, description="Laid over each task's generation_kwargs, under the harness's names."
    )
    eos_string: Mark | None = Field(None, description="One more stop string for every task.")
    think_end_token: Mark | None = Field(
        None, description="Only what follows the last of these in a reply is graded, such as </think>."
    )
    metadata: JsonObject | None = Field(
        None, description="Arguments for tasks that make their own rows. A cluster must allow code for it."
    )
    fraction: float | None = Field(
        None, gt=0, lt=1, description="In place of `limit`: use only this share of each task's rows."
    )
    seeds: Seeds | None = None
    digest: str | None = Field(
        None,
        max_length=64,
        pattern=r"^[0-9a-f]{64}$",
        description="Plan fills it in. It names the stored record of the tasks that were found.",
    )

    @property
    def names_a_file(self) -> bool:
        return self.task.endswith((".yaml", ".yml"))


def dataset_name(task: str) -> str:
    """The default name of a dataset of this task."""
    stem = re.sub(r"\.ya?ml$", "", task.rpartition("/")[2]) if task.endswith((".yaml", ".yml")) else task
    return re.sub(r"[^\w.+-]+", "_", stem).strip("_.+-")[:100] or "tasks"


def metric_name(metric: str, filter_name: str) -> str:
    """The harness's own key, such as `exact_match,strict-match`, but `acc` for its `acc,none`.

    A plain `pass@1` is the name of what passAtK computes, so that one keeps its filter.
    """
    return metric if filter_name == "none" and not metric.startswith("pass@") else f"{metric},{filter_name}"
