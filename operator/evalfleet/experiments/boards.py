"""`board.json`: the board of an experiment's last local launch, for another shell or a later day."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath

from evalfleet.board.view import Board, abandoned
from evalfleet.experiments.leases import is_leased
from evalfleet.experiments.locks import is_owned
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import LATEST
from evalfleet_api.storage import is_s3
from evalfleet_api.summary import Summary
from evalfleet_api.text import duration
from evalfleet_task.store.experiment import find_experiment, is_experiment, read_record, summary_files
from evalfleet_task.store.storage import FileStorage, Storage, read_bytes, write_bytes

BOARD_FILE = "board.json"
_LATE_SECONDS = 3
_SILENT_SECONDS = 30


def store_board(directory: Path, board: Board) -> None:
    # With no sync: it is written twice a second, and losing it loses no work.
    draft = directory / f".{BOARD_FILE}.tmp"
    draft.write_text(board.model_dump_json(exclude_none=True), encoding="utf-8")
    draft.replace(directory / BOARD_FILE)


def publish_board(directory: Path, storage: Storage) -> None:
    if board := read_bytes(FileStorage(directory), BOARD_FILE):
        write_bytes(storage, BOARD_FILE, board)


def find_directory(storage: Storage) -> Storage:
    """An experiment's directory itself, or the latest experiment of a work directory."""
    location = storage.location
    if not (is_s3(location) or Path(location).is_dir()):
        raise InvalidInputError(f"{location} is not a folder; name an experiment or a work directory")
    if is_experiment(storage):
        return storage
    if latest := find_experiment(storage, LATEST):
        return latest.storage
    deeper = list(islice(_work_directories_in(storage), 3))
    remedy = f"try {' or '.join(deeper)}" if deeper else "name one, or the folder above it"
    raise InvalidInputError(f"{location} holds no experiment; {remedy}")


def _work_directories_in(storage: Storage) -> Iterator[str]:
    for child in map(storage.child, storage.folders()):
        with suppress(PermissionError):
            if any(child.exists(f"{name}/configs") for name in child.folders()):
                yield child.location


def load_board(storage: Storage) -> Board:
    board, now = read_record(storage, BOARD_FILE, Board), datetime.now(UTC)
    if board is None:
        summaries = summary_files(storage)
        return _of_summary(storage, read_record(storage, summaries[0], Summary) if summaries else None, now)
    board = board.model_copy(update={"directory": storage.location})
    age = (now - board.time).total_seconds()
    if board.over or age < _LATE_SECONDS:
        return board
    if not is_s3(storage.location) and is_owned(Path(storage.location)) is False:
        why = f"`evalfleet run` was killed {duration(age)} ago; add --reuse {_path(storage).name} to go on"
        return abandoned(board, "dead", why)
    if age > _SILENT_SECONDS:
        note = f"`evalfleet run` has written nothing for {duration(age)}; it may be stopped"
        return board.model_copy(update={"notes": [note, *board.notes]})
    return board


def _of_summary(storage: Storage, summary: Summary | None, now: datetime) -> Board:
    """The operator stores no board: `kubectl board` has it."""
    board = Board(name=_path(storage).parent.name, directory=storage.location, time=now, phase="Pending")
    if summary is not None:
        phase = "Succeeded" if summary.complete else "Failed"
        changes = {"phase": phase, "over": True, "notes": summary.problems, "scores": summary.scores}
        return board.model_copy(update=changes | {"gates": summary.gates})
    if is_leased(storage) if is_s3(storage.location) else is_owned(Path(storage.location)):
        return board
    note = "it has no board and no summary; for a run on a cluster, use `kubectl board`"
    return board.model_copy(update={"phase": "Unknown", "over": True, "notes": [note]})


def _path(storage: Storage) -> PurePath:
    location = storage.location
    return PurePosixPath(location) if is_s3(location) else Path(location).resolve()
