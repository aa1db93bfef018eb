"""`board.json`: the board of an experiment's last local launch, for another shell or a later day."""

from datetime import UTC, datetime
from pathlib import Path

from evalfleet.board.view import Board, abandoned
from evalfleet.standalone.ownership import is_owned
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import LATEST
from evalfleet_api.summary import Summary
from evalfleet_api.text import duration
from evalfleet_task.store.experiment import find_experiment, is_experiment, read_record, summary_files
from evalfleet_task.store.storage import FileStorage

_FILE = "board.json"
_LATE_SECONDS = 3
_SILENT_SECONDS = 30


def store_board(directory: Path, board: Board) -> None:
    # With no sync: it is written twice a second, and losing it loses no work.
    draft = directory / f".{_FILE}.tmp"
    draft.write_text(board.model_dump_json(exclude_none=True), encoding="utf-8")
    draft.replace(directory / _FILE)


def find_directory(path: Path) -> Path:
    """An experiment's directory itself, or the latest experiment of a work directory."""
    if not path.is_dir():
        raise InvalidInputError(f"{path} is not a folder; name an experiment or a work directory")
    storage = FileStorage(path)
    if is_experiment(storage):
        return path
    if latest := find_experiment(storage, LATEST):
        return path / latest.name
    deeper = sorted({marker.parent.parent for marker in path.glob("*/*/configs") if marker.is_dir()})
    remedy = f"try {' or '.join(map(str, deeper[:3]))}" if deeper else "name one, or the folder above it"
    raise InvalidInputError(f"{path} holds no experiment; {remedy}")


def load_board(directory: Path) -> Board:
    storage, now = FileStorage(directory), datetime.now(UTC)
    board = read_record(storage, _FILE, Board)
    summaries = summary_files(storage)
    if board is None:
        return _of_summary(directory, read_record(storage, summaries[0], Summary) if summaries else None, now)
    board = board.model_copy(update={"directory": str(directory)})
    age = (now - board.time).total_seconds()
    if board.over or age < _LATE_SECONDS:
        return board
    owned = is_owned(directory)
    if owned is False:
        why = (
            f"`evalfleet run` was killed {duration(age)} ago; add --reuse {directory.resolve().name} to go on"
        )
        return abandoned(board, "dead", why)
    if age > _SILENT_SECONDS:
        note = f"`evalfleet run` has written nothing for {duration(age)}; it may be stopped"
        return board.model_copy(update={"notes": [note, *board.notes]})
    return board


def _of_summary(directory: Path, summary: Summary | None, now: datetime) -> Board:
    """The operator stores no board: `kubectl board` has it."""
    board = Board(name=directory.resolve().parent.name, directory=str(directory), time=now, phase="Pending")
    if summary is not None:
        phase = "Succeeded" if summary.complete else "Failed"
        changes = {"phase": phase, "over": True, "notes": summary.problems, "scores": summary.scores}
        return board.model_copy(update=changes | {"gates": summary.gates})
    if is_owned(directory):
        return board
    note = "it has no board and no summary; for a run on a cluster, use `kubectl board`"
    return board.model_copy(update={"phase": "Unknown", "over": True, "notes": [note]})
