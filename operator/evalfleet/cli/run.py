"""`evalfleet run`."""

import argparse
import json
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evalfleet.cli import Exit
from evalfleet.manifest import read_manifest
from evalfleet.runners.gpus import local_gpus
from evalfleet.standalone.launch import Outcome, check_gpus, launch
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRun, EvalRunSpec, Storage
from evalfleet_api.evaltask import EvalTask
from evalfleet_api.summary import format_table, score_table
from evalfleet_api.text import printable

_PROGRESS_SECONDS = 10


def main(arguments: argparse.Namespace) -> Exit:
    name, spec = read_manifest(arguments.file)
    spec = _with_flags(spec, arguments)
    gpus = local_gpus()
    for note in check_gpus(spec, gpus):
        _say(note)
    if "Kubernetes" in (spec.infer_runner.type, spec.eval_runner.type):
        _say("The manifest's runner is Kubernetes. Here, its tasks run as local processes.")
    root = Path(os.path.abspath(arguments.file)).parent  # noqa: PTH100 - resolve() would follow a link
    outcome = launch(name, spec, root=root, gpus=gpus, observer=_Progress().show)
    if outcome.run.status.reason == "InvalidInput":
        raise InvalidInputError(f"{arguments.file}: {outcome.run.status.message}")
    _report(outcome, as_json=arguments.output == "json")
    return Exit.COMPLETE if outcome.summary.complete else Exit.FAILED


def _with_flags(spec: EvalRunSpec, arguments: argparse.Namespace) -> EvalRunSpec:
    if arguments.work_dir is None:
        return spec
    work_dir = arguments.work_dir if "://" in arguments.work_dir else str(Path(arguments.work_dir).resolve())
    return spec.model_copy(update={"storage": Storage.model_construct(work_dir=work_dir)})


def _report(outcome: Outcome, *, as_json: bool) -> None:
    summary, status = outcome.summary, outcome.run.status
    for warning in summary.warnings:
        _say(f"Warning: {warning}")
    if not status.finished:
        _say("Interrupted. What was answered is saved.")
    elif not summary.complete:
        _say(f"Failed: {status.message}")
    _say(f"Results are in {summary.directory}")
    if as_json:
        print(json.dumps(summary.document(), indent=2))
    elif summary.scores:
        print(format_table(score_table(summary.scores)))


class _Progress:
    """A line for each change of phase, and for progress now and then."""

    def __init__(self) -> None:
        self._shown: object = None
        self._shown_at = 0.0

    def show(self, run: EvalRun, tasks: Sequence[EvalTask]) -> None:
        status = run.status
        news = (status.phase, status.reason)
        if status.finished or (news == self._shown and time.monotonic() - self._shown_at < _PROGRESS_SECONDS):
            return
        self._shown, self._shown_at = news, time.monotonic()
        _say(f"{status.phase}{f' {status.progress}' if status.progress else ''}: {status.message}")


def _say(text: str) -> None:
    # A closed terminal must not end the run.
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)
