"""The scores of a work directory's experiments so far."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import LATEST
from evalfleet_api.gates import LAST_PASSED
from evalfleet_api.summary import Score, Summary
from evalfleet_api.text import listing
from evalfleet_task.deciding.subjects import Subject, by_subject
from evalfleet_task.store.experiment import find_experiment, read_record, summary_files
from evalfleet_task.store.storage import Storage


@dataclass(frozen=True)
class Earlier:
    """A score of another experiment."""

    experiment: str
    version: str
    value: float


@dataclass(frozen=True)
class _Ending:
    passed: bool
    scores: Mapping[tuple[str, Subject], Score]


class Baselines:
    """Each launch leaves a summary, of its own models. A damaged one raises PermanentError."""

    def __init__(self, work_dir: Storage, own: str) -> None:
        self._work_dir = work_dir
        self._own = own
        self._endings: dict[tuple[str, str], _Ending] = {}

    def named(self, name: str, model: str, subject: Subject, version: str) -> Earlier:
        """Raises InvalidInputError unless it has this very score."""
        if name == self._own:
            raise InvalidInputError(f"{name} is the run's own experiment; name another, or {LAST_PASSED}")
        if name not in self._work_dir.folders():
            raise InvalidInputError(
                f"{self._work_dir.location} has no experiment {name}; "
                f"use {listing([LAST_PASSED, *self._newest_first])}"
            )
        if next(self._endings_of(name), None) is None:
            raise InvalidInputError(f"experiment {name} has no summary; finish it, or name another")
        score = next(
            filter(None, (ending.scores.get((model, subject)) for ending in self._endings_of(name))), None
        )
        if score is None:
            had = (
                other
                for ending in self._endings_of(name)
                for other, scored in ending.scores
                if scored == subject
            )
            models = list(dict.fromkeys(had))
            remedy = f"set baseline.model to one of {listing(models)}" if models else "name another"
            raise InvalidInputError(f"experiment {name} has no such score of model {model}; {remedy}")
        if score.value is None:
            raise InvalidInputError(f"experiment {name} withholds this score; complete it, or name another")
        if score.version != version:
            raise InvalidInputError(
                f"{subject.dataset} is version {version} here and {score.version} in experiment {name}, so "
                "the scores cannot be compared; undo the change, or name an experiment of this version"
            )
        return Earlier(name, score.version, score.value)

    def last_passed(self, model: str, subject: Subject, version: str) -> Earlier | None:
        """The newest of this version, or failing that the newest of another.

        So a trial of other models or of a few rows, in the same work directory, does not unhinge a gate.
        """
        other = None
        for earlier in self._passed(model, subject):
            if earlier.version == version:
                return earlier
            other = other or earlier
        return other

    def _passed(self, model: str, subject: Subject) -> Iterator[Earlier]:
        """The run's own earlier launches come last: they matter where one experiment is always continued."""
        for name in [*self._newest_first, self._own]:
            for ending in self._endings_of(name):
                score = ending.scores.get((model, subject)) if ending.passed else None
                if score is not None and score.value is not None:
                    yield Earlier(name, score.version, score.value)

    @cached_property
    def _newest_first(self) -> list[str]:
        # A volume's root has a lost+found that nobody may read.
        others = (name for name in self._work_dir.folders() if name not in (self._own, LATEST, "lost+found"))
        found = filter(None, (find_experiment(self._work_dir, name) for name in others))
        return [item.name for item in sorted(found, key=lambda item: (item.created, item.name), reverse=True)]

    def _endings_of(self, name: str) -> Iterator[_Ending]:
        """The newest first."""
        experiment = self._work_dir.child(name)
        for file in summary_files(experiment):
            if (name, file) not in self._endings and (summary := read_record(experiment, file, Summary)):
                self._endings[name, file] = _Ending(
                    summary.complete and summary.gates_passed, by_subject(summary.scores)
                )
            if (name, file) in self._endings:
                yield self._endings[name, file]
