"""Running one manifest to its end on this machine."""

import asyncio
import shutil
import signal
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from evalfleet.board.view import Board
from evalfleet.controllers import manager
from evalfleet.controllers.queue import WorkQueue
from evalfleet.controllers.resources import Resources, RunKey, StaleError, run_key_of
from evalfleet.controllers.schedule import Site
from evalfleet.runners.local import LocalRunner
from evalfleet.standalone.monitor import Monitor
from evalfleet.standalone.ownership import own
from evalfleet.standalone.resources import MemoryResources
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRun, EvalRunSpec
from evalfleet_api.meta import Metadata
from evalfleet_api.summary import Summary
from evalfleet_api.validation import parse
from evalfleet_task.store.experiment import TIME_FORMAT, Experiment, choose_experiment, read_record
from evalfleet_task.store.storage import open_storage

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# Lasts as long as the controllers, and gives the resources that they are to write to.
Measure = Callable[[Resources, WorkQueue], AbstractAsyncContextManager[Resources]]


class Observer(Protocol):
    def began(self, directory: Path, *, is_new: bool) -> None: ...

    def show(self, board: Board) -> None:
        """Called now and then, from another thread."""


@dataclass(frozen=True)
class Outcome:
    # Unfinished if the run was interrupted.
    run: EvalRun
    summary: Summary
    board: Board


def check_gpus(spec: EvalRunSpec, gpus: Sequence[str]) -> list[str]:
    """Refuses a model that can never fit. Returns what the user should know of the others."""
    notes = []
    for model in spec.models:
        if model.gpus > max(1, len(gpus)):
            raise InvalidInputError(
                f"model {model.name} has gpus: {model.gpus}, but this machine offers {len(gpus)}; "
                "lower gpus, or list more devices in CUDA_VISIBLE_DEVICES"
            )
        if model.hugging_face and model.gpus and not gpus:
            notes.append(f"Model {model.name} asks for a GPU, and there is none: it runs on the CPU.")
        if model.hugging_face and gpus and not model.gpus:
            notes.append(f"Model {model.name} runs on the CPU. To use a GPU, give it `gpus: 1`.")
    return notes


def launch(
    name: str,
    spec: EvalRunSpec,
    *,
    root: Path,
    gpus: Sequence[str],
    observer: Observer,
    echo: Callable[[str], None] | None = None,
    measure: Measure | None = None,
) -> Outcome:
    """Returns when the run has ended, or a signal has stopped it.

    Relative paths start at `root`. `echo` gets each line that a task prints.
    """
    run = new_run(name, spec)
    uid, timestamp = run.metadata.uid, f"{run.metadata.creation_timestamp:{TIME_FORMAT}}"
    work_dir = open_storage(root, spec.work_dir(name))
    # Chosen here and not by Plan, because the experiment must be ours before any task touches it.
    experiment = choose_experiment(
        work_dir, spec, spec.experiment or timestamp, owner=uid, new=not spec.experiment
    )
    directory = Path(experiment.storage.location)
    pinned = {"experiment": experiment.name, "storage": {"workDir": work_dir.location}}
    run = run.model_copy(update={"spec": parse(EvalRunSpec, spec.dump() | pinned)})

    with own(directory):
        observer.began(directory, is_new=experiment.created_by == uid)
        run, board = asyncio.run(_drive(run, root, directory, gpus, observer, echo, measure))
        # A mistyped manifest should not leave a trail of empty experiments.
        if run.status.reason == "InvalidInput" and experiment.created_by == uid and not experiment.plans():
            shutil.rmtree(directory, ignore_errors=True)
    return Outcome(run, _summary(run, experiment), board)


def new_run(name: str, spec: EvalRunSpec) -> EvalRun:
    return EvalRun(
        metadata=Metadata(name=name, uid=str(uuid.uuid4()), creation_timestamp=datetime.now(UTC)), spec=spec
    )


def _summary(run: EvalRun, experiment: Experiment) -> Summary:
    status = run.status
    if stored := status.summary and read_record(experiment.storage, status.summary, Summary):
        return stored
    complete = status.phase == "Succeeded"
    problems = [] if complete else [status.message or ""] if status.finished else ["the run was interrupted"]
    return Summary(
        complete=complete, directory=experiment.storage.location, problems=problems, warnings=status.warnings
    )


async def _drive(
    run: EvalRun,
    root: Path,
    directory: Path,
    gpus: Sequence[str],
    observer: Observer,
    echo: Callable[[str], None] | None,
    measure: Measure | None,
) -> tuple[EvalRun, Board]:
    # In one process there is no outage to wait out: an error would only come again.
    queue, over = WorkQueue(retried=StaleError), asyncio.Event()

    def changed(key: RunKey) -> None:
        queue.add(key)
        if resources.current.status.finished:
            over.set()

    resources = MemoryResources(run, changed)
    runner = LocalRunner(
        root=root,
        scratch=directory / "attempts",
        gpus=gpus,
        on_exit=lambda task: queue.add(run_key_of(task)),
        echo=echo,
    )
    site = Site("Local", len(gpus))
    monitor = Monitor(resources, site, directory)
    for number in _STOP_SIGNALS:
        # nohup ignores SIGHUP, and then the run should outlive its terminal.
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, over.set)
    queue.add(resources.key)

    async def control() -> None:
        async with measure(resources, queue) if measure else nullcontext(resources) as written:
            await manager.serve(queue, written, runner, site)

    controllers = asyncio.create_task(control())
    controllers.add_done_callback(lambda _: over.set())
    with monitor.showing(observer.show):
        try:
            await over.wait()
        finally:
            controllers.cancel()
            await asyncio.wait([controllers])
            await runner.close()
    board = monitor.last_board()
    if not controllers.cancelled():
        controllers.result()
    return resources.current, board
