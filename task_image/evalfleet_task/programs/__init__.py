"""An evaluation is a program over one row: a generator that yields asks and returns a grade.

`builtin` has the programs for generation, ranking and judging, `harness` that of lm-evaluation-harness's
tasks, and `own` runs a user's. `replay` plays any of them against stored answers, and is the only code
that does so in Plan, Infer and Eval.
"""

from evalfleet_api.datasets import Dataset
from evalfleet_task.programs.base import Program
from evalfleet_task.programs.builtin import built_in_program
from evalfleet_task.programs.harness import HarnessProgram
from evalfleet_task.programs.own import OwnProgram

__all__ = ["Program", "program_of"]


def program_of(dataset: Dataset) -> Program:
    if dataset.lm_eval:
        return HarnessProgram(dataset)
    return OwnProgram(dataset) if dataset.program else built_in_program(dataset)
