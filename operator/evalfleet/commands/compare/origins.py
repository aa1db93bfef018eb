"""Finding the launch that a results file or a summary came from."""

import posixpath
from functools import cache
from pathlib import Path

from evalfleet.commands.compare.sides import Chosen, Side
from evalfleet.commands.experiments.locations import open_location
from evalfleet_api.storage import is_s3
from evalfleet_store.experiment import Experiment, Pair, find_experiment
from evalfleet_store.plans import PlannedPair
from evalfleet_store.results import Result
from evalfleet_task.grading.launches import StoredLaunch, launches_by_result
from evalfleet_task.summary.earlier_scores import StoredSummary
from evalfleet_task.summary.targets import Group


class Origins:
    """It reads each experiment's plans once, so it is good for one comparison."""

    def __init__(self) -> None:
        self._launches = cache(lambda path: launches_by_result(found) if (found := _experiment(path)) else {})

    def launch_of(self, chosen: Chosen, totals: Result) -> tuple[StoredLaunch, PlannedPair] | None:
        """The file is <work directory>/<experiment>/results/<model>/<dataset>.jsonl, unless it was copied."""
        directory, results = posixpath.split(posixpath.dirname(_absolute(chosen.file.folder.location)))
        if results != "results":
            return None
        key = Pair(chosen.model, chosen.dataset), totals.fingerprint
        return next(iter(self._launches(directory).get(key, ())), None)


def groups_of(side: Side) -> list[Group]:
    """The groups of an experiment's last summary."""
    if side.last_summary is None or not any(score.mean for score in side.last_summary[1].scores):
        return []
    experiment = _experiment(_absolute(side.path))
    return StoredSummary(experiment, *side.last_summary).subjects.groups if experiment else []


def _absolute(location: str) -> str:
    return location.rstrip("/") if is_s3(location) else Path(location).resolve().as_posix()


def _experiment(directory: str) -> Experiment | None:
    work_dir, name = posixpath.split(directory)
    return find_experiment(open_location(work_dir), name)
