"""`evalfleet run`."""

import argparse
import errno
import json
import logging
import os
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from evalfleet.commands.board.display import Display
from evalfleet.commands.board.view import Board
from evalfleet.commands.cli import Exit
from evalfleet.commands.cli.overrides import with_flags
from evalfleet.commands.cli.sources import read_source
from evalfleet.commands.run.driver import Options
from evalfleet.commands.run.launch import Outcome, check_gpus, check_schedulers, launch
from evalfleet.commands.run.preview import Preview, dry_run
from evalfleet.control.manifest import read_settings
from evalfleet.control.runners.gpu_pool import local_gpus
from evalfleet.control.schedulers.site import Offers
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import LATEST
from evalfleet_api.gates import gate_lines
from evalfleet_api.schema import Settings
from evalfleet_api.summary import Score, format_table, score_table
from evalfleet_api.text import printable

if TYPE_CHECKING:
    from evalfleet.control.monitoring.local import Exporter

_PROGRESS_SECONDS = 10


class _RunnerConfig(Settings):
    runners: Offers


def main(arguments: argparse.Namespace) -> Exit:
    gpus = local_gpus()
    source = read_source(arguments, has_gpus=bool(gpus), say=_say)
    name, root, files = source.name, source.root, source.files
    spec = with_flags(source.spec, arguments, _say)
    for note in check_gpus(spec, gpus):
        _say(note)
    if "Kubernetes" in (spec.infer_runner.type, spec.eval_runner.type):
        _say("The manifest's runner is Kubernetes. Here, its tasks run as local processes.")
    if bridge := spec.infer_runner.bridge or spec.eval_runner.bridge:
        _say(f"The manifest names the bridge {bridge}. Here, its tasks are started from this machine.")
    if arguments.dry_run:
        _show_plan(dry_run(name, spec, root=root, gpus=gpus, files=files), as_json=arguments.output == "json")
        return Exit.COMPLETE
    if spec.suspend:
        raise InvalidInputError(f"{source.label}: spec.suspend is true, so nothing would run; remove it")
    offers = _offers(arguments.runner_config)
    with Display(sys.stderr) as display:
        if display.redraws and not arguments.debug:
            # These loggers would garble the board, whose rows show the same information.
            for logger in ("evalfleet.control.runners", "evalfleet_store"):
                logging.getLogger(logger).addHandler(logging.NullHandler())
        observer = _Progress(None if arguments.debug else display, asked_for=spec.experiment)
        echo = _say if arguments.debug else None
        options = Options(root, gpus, observer, echo=echo, offers=offers, config_map_files=files)
        check_schedulers(spec, options)
        exporter = _exporter(arguments) if arguments.metrics_port else None
        outcome = launch(name, spec, replace(options, measure=exporter.serving if exporter else None))
        if outcome.run.status.reason == "InvalidInput":
            raise InvalidInputError(f"{source.label}: {outcome.run.status.message}")
        if not arguments.debug:
            with suppress(OSError):
                # The report that follows has the notes, and the scores go to standard output.
                display.finish([outcome.board.model_copy(update={"notes": [], "scores": []})])
    _report(outcome, as_json=arguments.output == "json")
    if exporter and outcome.run.status.finished:
        exporter.wait_for_last_scrape(_say)
    if not outcome.summary.complete or outcome.run.status.phase == "Failed":
        return Exit.FAILED
    return Exit.COMPLETE if outcome.summary.gates_passed else Exit.GATE_FAILED


def _exporter(arguments: argparse.Namespace) -> "Exporter":
    # Imported lazily, so that a run without metrics does not import aiohttp.
    from evalfleet.commands.cli.metrics_port import open_port
    from evalfleet.control.monitoring.local import Exporter

    port = open_port(arguments)
    _say(port.describe())
    return Exporter(port)


def _offers(path: Path | None) -> Offers:
    """Only `runners` is read, so a bridge's configuration file works too."""
    return (
        read_settings(path, _RunnerConfig, lambda fields: {"runners": fields.get("runners")}).runners
        if path
        else Offers()
    )


def _show_plan(preview: Preview, *, as_json: bool) -> None:
    print(json.dumps(preview.document(), indent=2) if as_json else printable(preview.text()))


def _report(outcome: Outcome, *, as_json: bool) -> None:
    summary, status = outcome.summary, outcome.run.status
    for warning in summary.warnings:
        _say(f"Warning: {warning}")
    if not status.finished:
        experiment = Path(summary.directory or "").name
        _say(f"Interrupted. To go on from the stored answers, add --reuse {experiment}")
    elif not summary.complete or status.phase == "Failed":
        _say(f"Failed: {status.message}")
    _say(f"Results are in {summary.directory}")
    try:
        if as_json:
            print(json.dumps(summary.document(), indent=2), flush=True)
        elif summary.scores:
            print(_table(summary.scores), flush=True)
    except OSError as error:
        # A closed terminal must not make the run fail.
        if error.errno != errno.EIO:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    for line in gate_lines(summary.gates):
        _say(line)


def _table(scores: list[Score]) -> str:
    table = format_table(score_table(scores, errors=True))
    rule = table.split("\n")[1]
    if not sys.stdout.isatty() or len(rule) <= shutil.get_terminal_size().columns:
        return table
    _say("The terminal is too narrow for the standard errors. The summary has them.")
    return format_table(score_table(scores))


class _Progress:
    """Shows the board on a terminal. Elsewhere it prints a line for each phase and for some progress."""

    def __init__(self, display: Display | None, asked_for: str | None) -> None:
        self._display = display
        self._asked_for = asked_for
        self._shown: object = None
        self._shown_at = 0.0

    def began(self, directory: str, *, is_new: bool) -> None:
        if self._asked_for == LATEST and is_new:
            _say("There is no experiment to continue.")
        _say(f"{'Starting' if is_new else 'Continuing'} {directory}")

    def say(self, words: str) -> None:
        if self._display:
            self._display.erase()
        _say(words)

    def show(self, board: Board) -> None:
        if self._display and self._display.redraws:
            self._display.update([board])
            return
        news = (board.phase, sum(row.kind == "trouble" for row in board.rows))
        if board.over or (news == self._shown and time.monotonic() - self._shown_at < _PROGRESS_SECONDS):
            return
        self._shown, self._shown_at = news, time.monotonic()
        progress = f" {board.requests.done}/{board.requests.total}" if board.requests else ""
        _say(f"{board.phase}{progress}: {board.message or 'starting'}")


def _say(text: str) -> None:
    # A closed terminal must not end the run.
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)
