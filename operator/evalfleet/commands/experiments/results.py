"""An experiment's last summary, and the stored results that its scores came from."""

import json
from collections.abc import Collection, Sequence

from evalfleet_api.errors import PermanentError
from evalfleet_api.summary import Score, Summary
from evalfleet_store.experiment import Pair, launched_at, read_record, summary_files, summary_time
from evalfleet_store.formats import CHECKSUM, DamagedError, is_intact
from evalfleet_store.results import Result, result_file, result_rows_file, was_altered
from evalfleet_store.storage import Storage, read_bytes

_GRADE_AGAIN = "grade it again with `evalfleet run --reuse -m eval`"


def newest_summary(storage: Storage) -> tuple[str | None, Summary]:
    """Its file and content. It is marked as incomplete if a later launch has begun to replace it."""
    file = next(iter(summary_files(storage)), None)
    summary = read_record(storage, file, Summary) if file else None
    if file is None or summary is None:
        problem = "it has no summary: it is still running, was interrupted, or ran in mode Infer"
        return None, Summary(complete=False, directory=storage.location, problems=[problem])
    document = json.loads(read_bytes(storage, file) or "{}")
    if CHECKSUM in document and not is_intact(document):
        raise DamagedError(f"{storage.location}/{file} fails its checksum; {_GRADE_AGAIN}")
    launches = launched_at(storage)
    # Release 0.1.0 did not name a summary's launch, and its file's time is cut to the second.
    since = launches.get(summary.plan or "") or summary_time(file).replace(microsecond=999_999)
    if any(began > since for began in launches.values()):
        problem = "its last launch has no summary, so these scores are those of an earlier one"
        summary = summary.model_copy(update={"complete": False, "problems": [problem, *summary.problems]})
    return file, summary


def result_behind(
    storage: Storage, pair: Pair, scores: Sequence[Score], launches: Collection[str]
) -> Result | None:
    """None if the launch graded no row of the pair. A stored result may then be an earlier launch's.

    `launches` are the plans that the experiment had when the scores were read.
    """
    result = read_record(storage, result_file(pair), Result)
    is_later = result and result.plan and launches and result.plan not in launches
    if result is None or is_later or result.scores != scores:
        if not is_later and all(score.value is None for score in scores):
            return None
        raise PermanentError(
            f"the rows of {pair} in {storage.location} are no longer those behind these scores; "
            "load the experiment again once its last launch has ended"
        )
    if was_altered(storage, f"results/{pair}", result):
        file = f"{storage.location}/{result_rows_file(pair)}"
        raise DamagedError(f"{file} or its totals fail their checksum; {_GRADE_AGAIN}")
    return result
