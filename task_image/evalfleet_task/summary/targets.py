"""Which scores the groups and gates of a spec mean. The plan settles that, before there are any."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.groups import EVERY_SUBSET, SummaryGroup, split_name
from evalfleet_api.hashing import digest
from evalfleet_api.summary import Score
from evalfleet_api.text import listing, quote
from evalfleet_store.plans import PlannedPair
from evalfleet_task.grading.launches import StoredLaunch

# The metric of a group whose members have different ones.
MIXED_METRIC = "average"


class Subject(NamedTuple):
    """What a score is of, for any model."""

    dataset: str
    subset: str | None
    metric: str


def by_subject(scores: Iterable[Score]) -> dict[tuple[str, Subject], Score]:
    return {(score.model, Subject(score.dataset, score.subset, score.metric)): score for score in scores}


@dataclass(frozen=True)
class Group:
    settings: SummaryGroup
    metric: str
    # It changes with the members, their versions and their weights, so that only like is compared with like.
    version: str
    # With the weight that each was given, if any.
    members: dict[Subject, float | None]


class _Offer(NamedTuple):
    version: str
    metrics: Sequence[str]
    subsets: Sequence[str]


class Subjects:
    """Raises InvalidInputError for a subset or a metric that the run will not have."""

    def __init__(self, pairs: Iterable[PlannedPair], groups: Sequence[SummaryGroup]) -> None:
        self._offers = {pair.dataset: _Offer(pair.version, pair.metrics, pair.subsets) for pair in pairs}
        self.groups: list[Group] = []
        for number, settings in enumerate(groups):
            group = self._group(settings, f"spec.summaryGroups[{number}]")
            self.groups.append(group)
            self._offers[settings.name] = _Offer(group.version, [group.metric], ())

    def version(self, subject: Subject) -> str:
        return self._offers[subject.dataset].version

    def datasets(self, subject: Subject) -> set[str]:
        """Those whose rows it is made of."""
        group = next((group for group in self.groups if group.settings.name == subject.dataset), None)
        return set().union(*map(self.datasets, group.members)) if group else {subject.dataset}

    def find(self, name: str, metric: str | None, field: str) -> list[Subject]:
        """One subject, or for `dataset/*` one for each subset."""
        dataset, subset = split_name(name)
        offer = self._offers[dataset]
        if metric is not None and metric not in offer.metrics:
            raise InvalidInputError(
                f"{field}: {dataset} has no metric {quote(metric)}; use {listing(offer.metrics)}"
            )
        if subset is not None and not offer.subsets:
            raise InvalidInputError(f"{field}: {dataset} has no subsets; write just {dataset}")
        if subset is not None and subset != EVERY_SUBSET and subset not in offer.subsets:
            close = get_close_matches(subset, offer.subsets, n=1)
            remedy = f"did you mean {quote(close[0])}?" if close else f"use {listing(offer.subsets)}"
            raise InvalidInputError(f"{field}: {dataset} has no subset {quote(subset)}; {remedy}")
        subsets = offer.subsets if subset == EVERY_SUBSET else [subset]
        return [Subject(dataset, subset, metric or offer.metrics[0]) for subset in subsets]

    def _group(self, settings: SummaryGroup, field: str) -> Group:
        members = {
            subject: settings.weights[name] if settings.weights else None
            for name in settings.members
            for subject in self.find(name, settings.metric, field)
        }
        metric, *others = {subject.metric for subject in members}
        parts = [
            digest([self.version(subject), subject.subset, subject.metric, weight])
            for subject, weight in members.items()
        ]
        version = digest([settings.mean, sorted(parts)])[:6]
        return Group(settings, MIXED_METRIC if others else metric, version, members)


def subjects_of(launch: StoredLaunch) -> Subjects:
    return Subjects(map(launch.versioned, launch.plan.pairs), launch.plan.spec.summary_groups or ())
