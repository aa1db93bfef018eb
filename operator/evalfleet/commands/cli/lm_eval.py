"""`evalfleet lm-eval`."""

import argparse
import json
import os
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalfleet.commands import say
from evalfleet.commands.cli import Exit
from evalfleet.commands.cli.run import exit_of, run_under_board
from evalfleet.commands.cli.sources import Source
from evalfleet.commands.export.lm_eval.files import write_model
from evalfleet.commands.export.lm_eval.results import Invocation
from evalfleet.commands.export.lm_eval.table import tables
from evalfleet.commands.export.reading import launch_of
from evalfleet.commands.lm_eval import workspace
from evalfleet.commands.lm_eval.command_line import CommandLine, read_command_line
from evalfleet.commands.lm_eval.models.base import Machine
from evalfleet.commands.lm_eval.models.endpoints import KEY_VARIABLE
from evalfleet.commands.lm_eval.translating import Translation, translate
from evalfleet.commands.run.launch import Outcome
from evalfleet.control.manifest import dump_yaml
from evalfleet.control.runners.gpu_pool import local_gpus
from evalfleet_api import API_VERSION
from evalfleet_api.errors import InUseError, InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.text import count, printable
from evalfleet_api.validation import parse
from evalfleet_store.storage import FileStorage
from evalfleet_task.harness import require_installed

_OTHER_COMMANDS = {
    "ls": "`evalfleet benchmarks WORD` searches the tasks",
    "validate": "`evalfleet run --dry-run` checks what --print-manifest prints",
}
# Messages from the tasks name the manifest's fields.
_FIELDS = {
    "lmEval.task": "--tasks",
    "lmEval.includePath": "--include_path",
    "lmEval.genKwargs": "--gen_kwargs",
    "lmEval.applyChatTemplate": "--apply_chat_template",
    "lmEval.fewShotAsMultiturn": "--fewshot_as_multiturn",
    "allowExecution": "--confirm_run_unsafe_code",
    "trustRemoteCode": "--trust_remote_code",
    "huggingFace.path": "pretrained in --model_args",
    "tokenizer": "tokenizer in --model_args, which defaults to the model's name",
    "apiKeyEnv": f"the variable {KEY_VARIABLE}",
    "window": "max_length in --model_args",
}


def main(arguments: argparse.Namespace) -> Exit:
    began = time.monotonic()
    if arguments.verb not in (None, "run"):
        raise InvalidInputError(_OTHER_COMMANDS.get(arguments.verb, "only `run` may stand outside a flag"))
    line = read_command_line(vars(arguments), arguments.config)
    line = line.model_copy(update={"tasks": workspace.with_task_files(line.tasks)})
    prints = arguments.print_manifest is not None
    has_key = bool(os.environ.get(KEY_VARIABLE, "").strip())
    machine = Machine(local_gpus(), has_key, is_elsewhere=prints, is_folder=os.path.isdir)
    translation = translate(line, machine)
    if prints:
        print(_manifest(translation, arguments.print_manifest), end="")
        return Exit.COMPLETE
    require_installed()
    for note in translation.notes:
        say(f"Note: {note}")
    os.environ.update(
        {name: value.replace("\0", "") for name, value in translation.model.environment.items()}
    )
    try:
        outcome = _run(line, translation, fresh=arguments.fresh)
    except InvalidInputError as error:
        raise InvalidInputError(_with_flags(str(error))) from None
    is_whole = _report(line, translation, outcome, time.monotonic() - began)
    return exit_of(outcome) if is_whole else Exit.FAILED


def _manifest(translation: Translation, claim: str) -> str:
    spec = translation.fields | {"storage": {"claimName": claim}}
    served = parse(EvalRunSpec, spec).models[0].open_ai
    notes = [f"On a cluster, relative paths start at the root of the claim {claim}.", *translation.notes]
    if variables := dict.fromkeys(
        [*(served.key_variables if served else ()), *translation.model.environment]
    ):
        notes.append(f"Give the tasks {', '.join(variables)}: on a cluster, from a Secret in runner.pod.env.")
    if served and served.launch:
        notes.append("On a cluster, the model's pod.image must hold both vLLM and evalfleet.")
    head = {"apiVersion": API_VERSION, "kind": "EvalRun", "metadata": {"name": workspace.RUN_NAME}}
    return "".join(f"# {note[0].upper()}{note[1:]}\n" for note in notes) + dump_yaml(head | {"spec": spec})


def _run(line: CommandLine, translation: Translation, *, fresh: bool) -> Outcome:
    model, folder = translation.model, workspace.work_dir(line.output_path)
    fields: dict[str, Any] = translation.spec.dump() | {"storage": {"workDir": str(folder)}}
    if stamp := workspace.stamp_of(model.weights):
        fields["models"][0]["openAI"]["revision"] = stamp

    def run(experiment: str) -> Outcome:
        spec = parse(EvalRunSpec, fields | {"experiment": experiment})
        return run_under_board(Source("lm-eval", workspace.RUN_NAME, spec), model.gpus)

    first, *others = workspace.experiments(
        folder, [model.label, _loaded(translation.spec)], translation.spec, fresh=fresh
    )
    try:
        return run(first)
    except InUseError:
        if not others:
            raise
        say("Note: another command is using this model's experiment, so this one gets its own")
        return run(others[0])


def _loaded(spec: EvalRunSpec) -> object:
    """People serve one checkpoint after another under one name, and each needs an experiment of its own."""
    served = spec.models[0].open_ai
    if served is None or served.base_url is None:
        return None
    # Imported lazily, since aiohttp is slow to import.
    from evalfleet_task.models.openai.checks import listed_weights

    return listed_weights(served, Path.cwd())


def _report(line: CommandLine, translation: Translation, outcome: Outcome, seconds: float) -> bool:
    """Writes the files and prints the tables. Returns whether all of them are there."""
    status, summary, model = outcome.run.status, outcome.summary, translation.model
    doubts, is_whole = _doubts(outcome), False
    if status.finished and status.summary and summary.directory:
        launch = launch_of(FileStorage(Path(summary.directory)), status.summary, summary)
        multiturn = line.fewshot_as_multiturn is not False if line.apply_chat_template else None
        config = _config(line, model.shown_args)
        invocation = Invocation(model.label, config, line.system_instruction, multiturn, seconds, doubts)
        path = Path(line.output_path) if line.output_path else None
        name, now = translation.spec.models[0].name, datetime.now(UTC)
        written = write_model(launch, name, invocation, path, now, samples=line.log_samples)
        if line.show_config:
            print(json.dumps(written.document, indent=2))
        heading = (
            f"{line.model} ({model.shown_args}), gen_kwargs: ({line.gen_kwargs}), limit: {line.limit}, "
            f"num_fewshot: {line.num_fewshot}, batch_size: {line.batch_size}"
        )
        print(printable(f"{heading}\n{tables(written.document)}\n"), flush=True)
        for why in written.problems:
            say(f"Left out: {why}")
        say(f"Results are in {written.results_file or summary.directory}")
        is_whole = not written.problems
    for warning in (*summary.warnings, *doubts):
        say(f"Warning: {warning}")
    if not status.finished:
        say("Interrupted. Run the same command again, without --fresh, to go on from the stored answers.")
    elif not summary.complete or status.phase == "Failed":
        say(_with_flags(f"Failed: {status.message}"))
        if status.requests and status.requests.done:
            say("Run the same command again, without --fresh, to ask only what is missing.")
    return is_whole


def _doubts(outcome: Outcome) -> list[str]:
    """A local model's answers belong to its files. Nothing shows that a server's weights are the same."""
    spec, requests = outcome.run.spec, outcome.run.status.requests
    served = spec and spec.models[0].open_ai
    if not (served and served.revision is None and requests and requests.reused):
        return []
    return [
        f"{requests.reused:,} of {count(requests.total, 'answer')} were not asked now: an earlier command "
        f"got them from {served.model}. If the weights behind that name have changed since, these scores "
        "are stale; add --fresh to ask everything again"
    ]


def _config(line: CommandLine, model_args: dict[str, Any]) -> dict[str, Any]:
    seeds = dict(zip(("random_seed", "numpy_seed", "torch_seed", "fewshot_seed"), line.seeds, strict=True))
    given = line.model_dump(include={"batch_size", "device", "use_cache", "limit", "gen_kwargs"})
    return {"model": line.model, "model_args": model_args, "batch_sizes": [], **given, **seeds}


def _with_flags(message: str) -> str:
    meanings = [f"{field} is {flag}" for field, flag in _FIELDS.items() if field in message]
    return f"{message}\nOn this command line, {'; '.join(meanings)}." if meanings else message
