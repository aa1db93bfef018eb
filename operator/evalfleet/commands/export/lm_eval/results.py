"""The content of `results_<date>.json`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalfleet.commands.export.lm_eval.entries import Entry
from evalfleet.commands.export.lm_eval.samples import text_hash
from evalfleet.commands.export.reading import Launch
from evalfleet_api import __version__
from evalfleet_api.models import Model
from evalfleet_api.summary import Score

NO_ERROR = "N/A"

_Fields = dict[str, Any]


@dataclass(frozen=True)
class Invocation:
    """What the harness's files say of the command line. A manifest implies one."""

    model_name: str
    # The keys of the harness's `config`.
    config: _Fields
    system_instruction: str | None = None
    fewshot_as_multiturn: bool | None = None
    seconds: float | None = None
    warnings: list[str] = field(default_factory=list)


def implied_invocation(launch: Launch, model: Model) -> Invocation:
    """It has no address, header or option of a backend, since those may be private."""
    kind, name = model.kind, model.name
    arguments: _Fields = {"model": name}
    if local := model.hugging_face:
        kind, name = "hf", (local.adapter or local).path
        arguments = {"pretrained": local.path, "revision": local.revision, "dtype": local.dtype}
        arguments |= {"peft": name} if local.adapter else {}
    elif served := model.open_ai:
        kind, name = "local-chat-completions" if served.api == "Chat" else "local-completions", served.model
        arguments = {"model": name}
    datasets = launch.spec.datasets
    tasks = [dataset.lm_eval for dataset in datasets]
    config = {
        "model": kind,
        "model_args": arguments,
        "limit": _shared([one.limit or (one.lm_eval and one.lm_eval.fraction) for one in datasets]),
        "gen_kwargs": _shared([one and one.gen_kwargs for one in tasks]),
    }
    seeds = _shared([(record := launch.harness_record(one)) and record.seeds for one in datasets])
    config |= dict(zip(("random_seed", "numpy_seed", "fewshot_seed"), seeds or (), strict=False))
    chats = _shared([score.chat_template for score in launch.summary.scores if score.model == model.name])
    multiturn = _shared([one is None or one.few_shot_as_multiturn is not False for one in tasks])
    instruction = _shared([one and one.system_instruction for one in tasks])
    return Invocation(name, config, instruction, multiturn if chats else None)


def _shared(values: Sequence[Any]) -> Any:
    """The harness has one value for all tasks."""
    return values[0] if values and all(value == values[0] for value in values) else None


def results_document(
    launch: Launch, entries: Sequence[Entry], invocation: Invocation, folder: str, hashes: Mapping[str, str]
) -> _Fields:
    tasks = [entry for entry in entries if entry.config is not None]
    results = {entry.name: _result(entry) for entry in entries}
    groups = {one.name: results[one.name] for one in entries if one.children is not None and one.scores}
    records = filter(None, map(launch.harness_record, launch.spec.datasets))
    summary, instruction = launch.summary, invocation.system_instruction
    return {
        "results": results,
        **({"groups": groups} if groups else {}),
        "group_subtasks": {one.name: one.children for one in entries if one.children is not None},
        "configs": dict(sorted((task.name, task.config) for task in tasks)),
        "versions": dict(sorted((entry.name, entry.version) for entry in entries)),
        "n-shot": _shots(entries),
        "higher_is_better": _directions(entries),
        "n-samples": {
            task.name: {"original": task.whole_rows, "effective": results[task.name]["sample_len"]}
            for task in tasks
        },
        "config": invocation.config,
        "git_hash": None,
        "date": launch.ended.timestamp() - (invocation.seconds or 0),
        "lm_eval_version": next((record.harness_version for record in records), None),
        "task_hashes": dict(hashes),
        "model_source": invocation.config["model"],
        "model_name": invocation.model_name,
        "model_name_sanitized": folder,
        "system_instruction": instruction,
        "system_instruction_sha": text_hash(instruction) if instruction else None,
        "fewshot_as_multiturn": invocation.fewshot_as_multiturn,
        "chat_template": None,
        "chat_template_sha": None,
        "total_evaluation_time_seconds": None if invocation.seconds is None else str(invocation.seconds),
        "evalfleet": {
            "version": __version__,
            "directory": launch.storage.location,
            "complete": summary.complete,
            "problems": summary.problems,
            "warnings": [*summary.warnings, *invocation.warnings],
        },
    }


def _result(entry: Entry) -> _Fields:
    result: _Fields = {"name": entry.name, "alias": entry.alias or entry.name}
    if entry.scores or entry.children is None:
        result["sample_len"] = max((score.rows for score in entry.scores), default=0)
    sizes = {}
    for score in entry.scores:
        metric, pipeline = entry.split(score.metric)
        has_error = score.value is not None and score.stderr is not None
        result[f"{metric},{pipeline}"] = _value(score)
        result[f"{metric}_stderr,{pipeline}"] = (
            (score.stderr or 0.0) / score.factor if has_error else NO_ERROR
        )
        sizes[f"{metric},{pipeline}"] = score.rows
    return result | ({"sample_count": sizes} if sizes and entry.children is not None else {})


def _value(score: Score) -> float | None:
    """None if it is withheld."""
    if score.value is None or score.unit != "Percent":
        return score.value
    # Going to points and back can change the last digit, and 7 of 100 should be exactly 0.07.
    share, answers = score.value / 100, max(1, score.rows * score.repeats)
    exact = round(share * answers) / answers
    return exact if math.isclose(exact, share, rel_tol=1e-15) else share


def _shots(entries: Sequence[Entry]) -> dict[str, int]:
    """A group has the number that its members share. As in the harness, only earlier entries count."""
    found: dict[str, int] = {}
    for entry in entries:
        members = [found[child] for child in entry.children or () if child in found]
        if (number := (entry.config or {}).get("num_fewshot", _shared(members))) is not None:
            found[entry.name] = number
    return dict(sorted(found.items()))


def _directions(entries: Sequence[Entry]) -> dict[str, dict[str, bool | None]]:
    """A group has those of its earlier members likewise, with None where they disagree."""
    found: dict[str, dict[str, bool | None]] = {}
    for entry in entries:
        own = dict(entry.higher_is_better)
        if not entry.is_harness:
            own = {entry.split(score.metric)[0]: score.higher_is_better for score in entry.scores}
        for child in entry.children or ():
            for metric, is_higher in found.get(child, {}).items():
                own[metric] = is_higher if own.get(metric, is_higher) == is_higher else None
        if own or entry.children is None:
            found[entry.name] = own
    return dict(sorted(found.items()))
