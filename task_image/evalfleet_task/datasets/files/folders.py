"""Lists the files in a user's folder."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from evalfleet_store.confinement import reachable
from evalfleet_task.datasets.formats.sources import Source

MAX_FILES = 100_000


def names_in(folder: Source) -> list[str]:
    """Relative paths with slashes. Links are followed, and hidden files are left out."""
    try:
        names = list(islice(_walk(folder.path, frozenset()), MAX_FILES + 1))
    except OSError as error:
        problem = f"the folder {error.filename} cannot be read ({error.strerror})"
        raise folder.refusal(f"{problem}; check its permissions") from None
    if len(names) > MAX_FILES:
        raise folder.refusal(f"the folder holds more than {MAX_FILES:,} files; name the dataset's own")
    return names


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[str]:
    real = reachable(folder).resolve()
    # A link to a parent folder would recurse for ever.
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "lost+found":
                continue
            if entry.is_dir():
                yield from (f"{entry.name}/{name}" for name in _walk(Path(entry.path), above | {real}))
            else:
                yield entry.name
