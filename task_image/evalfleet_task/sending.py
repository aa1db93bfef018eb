"""What runs in the pod of `evalfleet fetch`: `wait` keeps it up, and `send` is executed in it."""

import argparse
import fcntl
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from evalfleet_api.errors import PermanentError, StoreError
from evalfleet_store import interrupts

_IDLE_SECONDS = 120
_OUTAGE_SECONDS = 60


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m evalfleet_task.sending")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("wait")
    send = commands.add_parser("send")
    send.add_argument("file", type=Path, help="the file of any task of the run")
    send.add_argument("experiment")
    send.add_argument("--all", action="store_true")
    arguments = parser.parse_args(argv)
    with Path(tempfile.gettempdir(), "evalfleet-sending").open("w") as lock:
        if arguments.command == "wait":
            # The pod ends by itself, in case the command that made it is killed.
            interrupts.stop_on_signals()
            time.sleep(_IDLE_SECONDS)
            fcntl.flock(lock, fcntl.LOCK_EX)
            fcntl.flock(lock, fcntl.LOCK_UN)
            # The last of what was sent may still be on its way.
            time.sleep(_IDLE_SECONDS)
        else:
            fcntl.flock(lock, fcntl.LOCK_SH)
            _send(arguments.file, arguments.experiment, everything=arguments.all)
    return 0


def _send(path: Path, experiment: str, *, everything: bool) -> None:
    # Here, so that the waiting process takes little of the pod's memory.
    from evalfleet_api.work import TaskFile
    from evalfleet_store import parcels
    from evalfleet_store.confinement import confine
    from evalfleet_store.outages import Patience
    from evalfleet_store.storage import open_storage

    file = TaskFile.model_validate_json(path.read_bytes())
    confine(file.confinement)
    try:
        work_dir = open_storage(
            path.parent / file.root, file.work_dir, file.s3, patience=Patience(_OUTAGE_SECONDS)
        )
        sys.stdout.buffer.writelines(parcels.pack(work_dir.child(experiment), everything=everything))
    # These come between two files. Any other error may come within one, where words would pass for its bytes.
    except (PermanentError, StoreError, PermissionError) as error:
        sys.stdout.buffer.write(parcels.failure(str(error)))
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    raise SystemExit(main())
