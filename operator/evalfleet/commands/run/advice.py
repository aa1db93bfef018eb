"""Warns a user who forgot --reuse that the run will repeat requests that are already answered."""

from contextlib import suppress
from pathlib import Path

from evalfleet_api.errors import PermanentError
from evalfleet_api.evalrun import LATEST
from evalfleet_api.storage import is_s3
from evalfleet_api.summary import Summary
from evalfleet_store.experiment import find_experiment, read_record, summary_files
from evalfleet_store.ownership.locks import is_owned
from evalfleet_store.storage import Storage


def before_a_new_experiment(work_dir: Storage) -> str | None:
    # In a bucket, finding the latest experiment would take requests for every experiment.
    if is_s3(work_dir.location):
        return None
    # An old experiment that cannot be read must not stop a new one.
    with suppress(PermanentError, OSError):
        last = find_experiment(work_dir, LATEST)
        if last and last.has_answers() and _was_left_unfinished(last.storage):
            return (
                "Note: the last experiment is unfinished, and this new one asks everything again. "
                f"To go on with that one, stop this and add --reuse {last.name}"
            )
    return None


def _was_left_unfinished(experiment: Storage) -> bool:
    if is_owned(Path(experiment.location)):
        return False
    summaries = summary_files(experiment)
    summary = read_record(experiment, summaries[0], Summary) if summaries else None
    return not (summary and summary.complete)
