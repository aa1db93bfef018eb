"""Running one manifest to its end on this machine."""

import asyncio
import shutil
import signal
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from evalfleet.controllers import manager
from evalfleet.controllers.queue import WorkQueue
from evalfleet.controllers.resources import RunKey, run_key_of
from evalfleet.controllers.schedule import Site
from evalfleet.runners.local import LocalRunner
from evalfleet.standalone.ownership import own
from evalfleet.standalone.resources import MemoryResources
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRun, EvalRunSpec, Storage
from evalfleet_api.evaltask import EvalTask
from evalfleet_api.meta import Metadata
from evalfleet_api.summary import Summary
from evalfleet_task.store.experiment import (
    TIME_FORMAT,
    continue_experiment,
    new_experiment,
    open_work_dir,
    read_record,
)

Observer = Callable[[EvalRun, Sequence[EvalTask]], None]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Outcome:
    # Unfinished if the run was interrupted.
    run: EvalRun
    summary: Summary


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


def launch(name: str, spec: EvalRunSpec, *, root: Path, gpus: Sequence[str], observer: Observer) -> Outcome:
    """Relative paths start at `root`. Returns when the run has ended, or a signal has stopped it."""
    uid, now = str(uuid.uuid4()), datetime.now(UTC)
    work_dir = open_work_dir(root, spec.work_dir(name))
    if spec.experiment is None:
        experiment = new_experiment(work_dir, f"{now:{TIME_FORMAT}}", uid)
    else:
        experiment = continue_experiment(work_dir, spec.experiment, uid)
    directory = Path(experiment.storage.location)
    pinned = spec.model_copy(
        update={"experiment": experiment.name, "storage": Storage(work_dir=work_dir.location)}
    )
    run = EvalRun(metadata=Metadata(name=name, uid=uid, creation_timestamp=now), spec=pinned)

    with own(directory):
        run = asyncio.run(_drive(run, root, directory / "attempts", gpus, observer))
        # A mistyped manifest should not leave a trail of empty experiments.
        if run.status.reason == "InvalidInput" and experiment.created_by == uid and not experiment.plans():
            shutil.rmtree(directory, ignore_errors=True)
    summary = read_record(experiment.storage, run.status.summary, Summary) if run.status.summary else None
    problems = [run.status.message or ""] if run.status.finished else ["the run was interrupted"]
    return Outcome(run, summary or Summary(complete=False, directory=str(directory), problems=problems))


async def _drive(run: EvalRun, root: Path, scratch: Path, gpus: Sequence[str], observer: Observer) -> EvalRun:
    queue, over = WorkQueue(), asyncio.Event()

    def changed(key: RunKey) -> None:
        queue.add(key)
        observer(resources.current, resources.tasks(key))
        if resources.current.status.finished:
            over.set()

    resources = MemoryResources(run, changed)
    runner = LocalRunner(
        root=root, scratch=scratch, gpus=gpus, on_exit=lambda task: queue.add(run_key_of(task))
    )
    for number in _STOP_SIGNALS:
        # nohup ignores SIGHUP, and then the run should outlive its terminal.
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, over.set)
    queue.add(resources.key)
    controllers = asyncio.create_task(manager.serve(queue, resources, runner, Site("Local", len(gpus))))
    try:
        await over.wait()
    finally:
        controllers.cancel()
        await asyncio.wait([controllers])
        await runner.close()
    return resources.current
