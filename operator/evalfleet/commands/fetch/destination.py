"""The folder that an experiment is fetched into. It appears complete, or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evalfleet_api.errors import InvalidInputError
from evalfleet_store.experiment import BOARD_FILE, find_experiment, is_experiment
from evalfleet_store.ownership.locks import is_owned
from evalfleet_store.storage import FileStorage


def require_free(target: Path, *, overwrite: bool) -> None:
    if not (target.exists() or target.is_symlink()):
        return
    if target.is_symlink() or not is_experiment(FileStorage(target)):
        raise InvalidInputError(f"{target} exists, and is no experiment; name another folder with --work-dir")
    if is_owned(target):
        raise InvalidInputError(f"{target} is in use by a run here; name another folder with --work-dir")
    # Only a local run leaves a board, and its answers may be nowhere else.
    if (target / BOARD_FILE).exists():
        raise InvalidInputError(
            f"{target} holds a run that was made here; name another folder with --work-dir"
        )
    if not overwrite:
        raise InvalidInputError(f"{target} exists; replace it with --overwrite, or give another --work-dir")


@contextmanager
def staging(target: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yields an empty folder, which becomes `target` unless the block raises."""
    draft = target.with_name(f".fetching-{secrets.token_hex(4)}")
    # They lie a level down, so that what `kill -9` leaves is not taken for the latest experiment.
    new, old = draft / "new", draft / "old"
    new.mkdir(parents=True)
    try:
        yield new
        require_free(target, overwrite=overwrite)
        if target.exists():
            if _experiment_id(target) != _experiment_id(new):
                raise InvalidInputError(
                    f"{target} is another experiment; name another folder with --work-dir"
                )
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(draft, ignore_errors=True)


def _experiment_id(folder: Path) -> str | None:
    found = find_experiment(FileStorage(folder.parent), folder.name)
    return found.id if found else None
