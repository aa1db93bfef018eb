"""A launch as it is stored, and grading its answers with the code that is installed here."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from evalfleet_api.errors import PermanentError
from evalfleet_api.hashing import digest
from evalfleet_api.metrics import Metric, by_name
from evalfleet_store import answers
from evalfleet_store.experiment import Experiment, Pair, failures_folder, predictions_folder
from evalfleet_store.plans import (
    Plan,
    PlannedPair,
    judging_plan,
    read_keys,
    read_plan,
    read_rows,
    stored_plans,
)
from evalfleet_store.requests import Answer, Failure
from evalfleet_store.results import Result, was_altered, why_unanswered, write_result
from evalfleet_store.rows import ResultRow
from evalfleet_task.grading import provenance
from evalfleet_task.grading.aggregation import Gaps, Tally
from evalfleet_task.grading.lines import Grader
from evalfleet_task.grading.verdicts import Verdicts
from evalfleet_task.models import thinking
from evalfleet_task.scorers.kinds import scorer_of


class Graded(NamedTuple):
    """What a dataset's scores are, when they are graded here."""

    # Of its rows, its settings, and whatever grades it besides evalfleet.
    version: str
    # Of all that grades it.
    grader: str


class Grading(NamedTuple):
    lines: Iterator[ResultRow]
    # For after the last line.
    result: Callable[[], Result]


class StoredLaunch:
    def __init__(self, experiment: Experiment, name: str, plan: Plan) -> None:
        """`plan` need not have been stored yet."""
        self.experiment = experiment
        self.name = name
        self.plan = plan
        self._storage = experiment.storage
        self._graded: dict[str, Graded] = {}

    def graded(self, pair: PlannedPair) -> Graded:
        if pair.dataset not in self._graded:
            dataset = self.plan.spec.dataset(pair.dataset)
            other: dict[str, object] = {**provenance.other_code(dataset)}
            # The plan's version covers the judge, but not the address, which some are known by.
            if dataset.judge and not (judge := self.plan.models[dataset.judge]).uses_station:
                other["judge"] = judge.pin.source
            version = digest([pair.version, other])[:6] if other else pair.version
            self._graded[pair.dataset] = Graded(version, digest([provenance.own_code(), other])[:12])
        return self._graded[pair.dataset]

    def versioned(self, pair: PlannedPair) -> PlannedPair:
        """With the version that its scores have."""
        return pair.model_copy(update={"version": self.graded(pair).version})

    def stands(self, pair: PlannedPair, result: Result) -> bool:
        """Whether a stored result of these rows is as grading it here would make it."""
        return result.grader == self.graded(pair).grader and not self.was_altered(pair, result)

    def was_altered(self, pair: PlannedPair, result: Result) -> bool:
        return was_altered(self._storage, f"results/{pair.pair}", result)

    def answers(self, pair: PlannedPair) -> dict[str, Answer]:
        """The stored answers to a pair's requests, without those of other plans."""
        segments = answers.segments(self._storage, predictions_folder(pair.pair))
        return answers.first_answers(self._storage, segments, read_keys(self._storage, pair))

    def answers_to_grade(self, pair: PlannedPair) -> dict[str, Answer]:
        """With their thinking set apart."""
        return thinking.reread_all(self.plan, pair, read_rows(self._storage, pair), self.answers(pair))

    def failures(self, pair: PlannedPair) -> dict[str, Failure]:
        """Those of this launch; or, if it does not ask the model, how each request last failed."""
        is_asked = any(model.name == pair.model for model in self.plan.spec.models_to_ask)
        plans = [self.name] if is_asked else self.experiment.plans()
        folders = (failures_folder(plan, pair.pair) for plan in plans)
        found = (path for folder in folders for path in answers.segments(self._storage, folder))
        return answers.last_failures(self._storage, answers.oldest_first(found))

    def unanswered(self, pair: PlannedPair) -> str | None:
        """Why the stored answers allow no score."""
        found, failures = self.answers(pair), self.failures(pair)
        gaps = Gaps(self.plan.spec.dataset(pair.dataset), pair)
        for row in read_rows(self._storage, pair):
            if refusal := why_unanswered(row, found, failures):
                gaps.add(row.index, *refusal)
        return gaps.problem()

    def declared(self, pair: PlannedPair) -> dict[str, Metric]:
        """The pair's metrics with their code. Raises InvalidInputError if that cannot be loaded here."""
        return by_name(scorer_of(self.plan.spec.dataset(pair.dataset)).metrics)

    def tally(self, pair: PlannedPair) -> Tally:
        return Tally(self.plan, self.versioned(pair))

    @contextmanager
    def grading(self, pair: PlannedPair, on_line: Callable[[], object]) -> Iterator[Grading]:
        """Writes nothing."""
        dataset, found = self.plan.spec.dataset(pair.dataset), self.answers_to_grade(pair)
        grader = Grader(dataset, pair, found, self.failures(pair), self._verdicts(pair))
        seems_opened = thinking.seems_opened(found.values())
        tally = Tally(self.plan, self.versioned(pair), grader.declared, seems_opened=seems_opened)

        def lines() -> Iterator[ResultRow]:
            for line in grader.lines(read_rows(self._storage, pair)):
                tally.add(line)
                on_line()
                yield line

        def result() -> Result:
            if tally.lines != pair.rows * pair.repeats:
                planned = f"{pair.rows * pair.repeats:,} that were planned"
                raise PermanentError(
                    f"{tally.lines:,} rows were graded of {planned}; continue the experiment"
                )
            totals = tally.result()
            more = {"warnings": totals.warnings + grader.warnings(), "grader": self.graded(pair).grader}
            return totals.model_copy(update=more)

        with closing(grader):
            yield Grading(lines(), result)

    def grade(self, pair: PlannedPair, on_line: Callable[[], object]) -> Result:
        """Replaces the pair's stored result."""
        with self.grading(pair, on_line) as grading:
            return write_result(
                self._storage, pair.pair, map(ResultRow.document, grading.lines), grading.result
            )

    def score(self, pair: PlannedPair, on_line: Callable[[], object]) -> Result:
        """The totals alone. Writes nothing."""
        with self.grading(pair, on_line) as grading:
            deque(grading.lines, maxlen=0)
            return grading.result()

    def _verdicts(self, pair: PlannedPair) -> Verdicts | None:
        judge = self.plan.spec.dataset(pair.dataset).judge
        if judge is None:
            return None
        for name in self._launches_with_the_same_judge(pair, judge):
            if judging := read_plan(self.experiment, judging_plan(name)):
                asked = judging.pair(judge, pair.dataset)
                found = StoredLaunch(self.experiment, judging_plan(name), judging).answers_to_grade(asked)
                return Verdicts(judge, read_rows(self._storage, asked), found, self.failures(asked))
        return Verdicts(judge, [], {}, {})

    def _launches_with_the_same_judge(self, pair: PlannedPair, judge: str) -> Iterator[str]:
        """This one first. One that found its results standing has had no second round of its own."""
        yield self.name
        for earlier, _ in launches_by_result(self.experiment).get((pair.pair, pair.fingerprint), ()):
            theirs = earlier.plan.models.get(judge)
            is_same = theirs is not None and theirs.identity == self.plan.models[judge].identity
            if is_same and earlier.plan.spec.dataset(pair.dataset).judge == judge:
                yield earlier.name


def launches_by_result(
    experiment: Experiment,
) -> dict[tuple[Pair, str], list[tuple[StoredLaunch, PlannedPair]]]:
    """By pair and fingerprint: the launches that such a result can have come from, the newest first."""
    found: dict[tuple[Pair, str], list[tuple[StoredLaunch, PlannedPair]]] = {}
    for name, plan in stored_plans(experiment).items():
        launch = StoredLaunch(experiment, name, plan)
        for planned in plan.pairs:
            found.setdefault((planned.pair, planned.fingerprint), []).append((launch, planned))
    return found
