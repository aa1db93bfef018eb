"""A command line of the harness as the spec of an EvalRun. Nothing here reads a file or the environment."""

import re
from dataclasses import dataclass
from posixpath import basename, normpath
from typing import Any

from evalfleet.commands.lm_eval.command_line import DEFAULT_SEEDS, CommandLine
from evalfleet.commands.lm_eval.models import translate_model
from evalfleet.commands.lm_eval.models.base import Machine, Translated
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.lm_eval import dataset_name
from evalfleet_api.validation import parse

# These tasks make their rows to a length, which they measure with the model's tokenizer.
_MEASURING_TASKS = re.compile(r"ruler|niah_|babilong")
_TORCH_SEED = DEFAULT_SEEDS[2]

_Fields = dict[str, Any]


@dataclass(frozen=True)
class Translation:
    # The spec with only what the flags say, for people to read, and the same with its defaults.
    fields: _Fields
    spec: EvalRunSpec
    model: Translated
    notes: list[str]


def translate(line: CommandLine, machine: Machine) -> Translation:
    """Raises InvalidInputError for what cannot be honoured."""
    model = translate_model(line, machine)
    sampling = line.seeds[2] if model.seed is None else model.seed
    # The harness's default becomes ours. The two trade places, so that different seeds stay different.
    seed = {_TORCH_SEED: 0, 0: _TORCH_SEED}.get(sampling, sampling)
    datasets, taken = list[_Fields](), set[str]()
    for task in line.tasks:
        dataset = _dataset(task, line, model, names_seeds=bool(seed) or line.seeds != list(DEFAULT_SEEDS))
        name = dataset_name(task)
        # Two files may have the same name in different folders.
        if name.casefold() in taken:
            dataset = {"name": f"{name[:90]}-{len(datasets) + 1}"} | dataset
        taken.add(name.casefold())
        datasets.append(dataset)
    fields: _Fields = {"models": [{"name": _model_name(model.label)} | model.fields], "datasets": datasets}
    fields |= {"seed": seed} if seed else {}
    notes = list(model.notes)
    if None in line.seed:
        notes.append("a --seed of None gets its default, so that the run can be resumed")
    if line.write_out:
        notes.append("--write_out prints nothing here; --log_samples writes every prompt")
    return Translation(fields, parse(EvalRunSpec, fields, at="the manifest's spec"), model, notes)


def _dataset(task: str, line: CommandLine, model: Translated, *, names_seeds: bool) -> _Fields:
    python, numpy, _, few_shot = line.seeds
    measures = _MEASURING_TASKS.match(task) and "pretrained" not in line.metadata
    is_fraction = line.limit is not None and line.limit < 1
    tasks = {
        "task": task,
        "includePath": line.include_path or None,
        "applyChatTemplate": line.apply_chat_template or None,
        "fewShotAsMultiturn": False if line.fewshot_as_multiturn is False else None,
        "systemInstruction": line.system_instruction or None,
        "genKwargs": model.gen_kwargs or None,
        "eosString": model.eos_string or None,
        "thinkEndToken": model.think_end_token or None,
        "metadata": ({"tokenizer": model.tokenizer} if measures else {}) | line.metadata or None,
        "fraction": line.limit if is_fraction else None,
        "seeds": {"python": python, "numpy": numpy, "fewShot": few_shot} if names_seeds else None,
    }
    dataset = {
        "lmEval": {name: value for name, value in tasks.items() if value is not None},
        "fewShot": None if line.num_fewshot is None else {"count": line.num_fewshot},
        "limit": None if line.limit is None or is_fraction else int(line.limit),
        "window": model.window,
        "scorer": {"allowExecution": True} if line.confirm_run_unsafe_code else None,
    }
    return {name: value for name, value in dataset.items() if value is not None}


def _model_name(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]+", "-", basename(normpath(label)))[:64].strip("._+-") or "model"
