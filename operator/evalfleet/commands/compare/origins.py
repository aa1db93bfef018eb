"""Finding the launch that a results file came from."""

import posixpath
from functools import cache
from pathlib import Path

from evalfleet.commands.compare.sides import Chosen
from evalfleet.commands.experiments.locations import open_location
from evalfleet_api.storage import is_s3
from evalfleet_store.experiment import Pair, find_experiment
from evalfleet_store.plans import PlannedPair, stored_plans
from evalfleet_store.results import Result
from evalfleet_task.grading.launches import StoredLaunch


class Origins:
    """It reads each experiment's plans once, so it is good for one comparison."""

    def __init__(self) -> None:
        self._launches = cache(_launches)

    def launch_of(self, chosen: Chosen, totals: Result) -> tuple[StoredLaunch, PlannedPair] | None:
        """The file is <work directory>/<experiment>/results/<model>/<dataset>.jsonl, unless it was copied."""
        folder = chosen.file.folder.location
        results = posixpath.dirname(
            folder.rstrip("/") if is_s3(folder) else Path(folder).resolve().as_posix()
        )
        if posixpath.basename(results) != "results":
            return None
        launches = self._launches(posixpath.dirname(results))
        return launches.get((Pair(chosen.model, chosen.dataset), totals.fingerprint))


def _launches(directory: str) -> dict[tuple[Pair, str], tuple[StoredLaunch, PlannedPair]]:
    """The newest launch of each pair and fingerprint."""
    work_dir, name = posixpath.split(directory)
    experiment = find_experiment(open_location(work_dir), name)
    if experiment is None:
        return {}
    return {
        (planned.pair, planned.fingerprint): (StoredLaunch(experiment, plan_id, plan), planned)
        for plan_id, plan in reversed(stored_plans(experiment).items())
        for planned in plan.pairs
    }
