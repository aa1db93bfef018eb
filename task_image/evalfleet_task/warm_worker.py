"""A warm worker: a task process that starts before its task, and does its imports meanwhile.

`python -m evalfleet_task.warm_worker READINESS` waits for a `Handover` on standard input. It then behaves
like `evalfleet-task`, in a process that has run nothing else.
"""

import faulthandler
import json
import os
import select
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module

from evalfleet_store import interrupts
from evalfleet_task import cli
from evalfleet_task.process import importing

_STDIN, _STDOUT, _STDERR = range(3)
_MODULES = {
    "Scoring": (),
    "Endpoint": ("evalfleet_task.models.openai.engine",),
    "HuggingFace": ("torch", "evalfleet_task.models.huggingface.loading"),
}


def main(readiness: str) -> int:
    interrupts.stop_on_signals()
    faulthandler.enable()
    with importing.for_good():
        from evalfleet_api.work import Handover

        is_sound = _get_ready(readiness)
    line = _read_line()
    if not line.endswith(b"\n"):
        # The launcher is gone.
        return 0
    handover = Handover(*json.loads(line))
    _move_output(handover.console, keep=is_sound)
    if not is_sound:
        # Start afresh: a half-imported library would give a different error the second time.
        os.execv(handover.command[0], handover.command)
    return cli.main(handover.arguments)


def _get_ready(readiness: str) -> bool:
    """Returns False if a step failed. Stops early when the task arrives, so that it can report progress."""
    try:
        for step in _steps(readiness):
            if select.select([_STDIN], [], [], 0)[0]:
                break
            step()
    except Exception:
        return False
    return True


def _steps(readiness: str) -> Iterator[Callable[[], object]]:
    from evalfleet_api.states import TaskState
    from evalfleet_api.work import TaskFile
    from evalfleet_store.plans import Plan

    for module in ("evalfleet_task.tasks", *_MODULES[readiness]):
        yield partial(import_module, module)
    # A model's validator is built when it is first used.
    for model in (TaskFile, TaskState, Plan):
        yield model.model_rebuild


def _read_line() -> bytes:
    line = b""
    while not line.endswith(b"\n") and (more := os.read(_STDIN, 4096)):
        line += more
    return line


def _move_output(path: str, *, keep: bool) -> None:
    """Redirects output to the task's console. Until now it went to an unnamed temporary file."""
    sys.stdout.flush()
    sys.stderr.flush()
    console = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    if keep and (size := os.fstat(_STDOUT).st_size):
        os.write(console, os.pread(_STDOUT, size, 0))
    os.dup2(console, _STDOUT)
    os.dup2(console, _STDERR)
    os.close(console)


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1]))
