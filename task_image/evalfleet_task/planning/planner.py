"""Making a plan: each model's requests for each dataset, less those that are answered."""

import hashlib
import secrets
from collections.abc import Container, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import groupby

from pydantic import JsonValue

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.hashing import digest
from evalfleet_api.metrics import scales_of
from evalfleet_api.models import Generation, Model
from evalfleet_api.reports import PairReport, PlanReport, Sample
from evalfleet_api.text import count
from evalfleet_store.experiment import Experiment, Pair, plan_folder
from evalfleet_store.keys import settings_in_key
from evalfleet_store.plans import Plan, PlannedModel, PlannedPair
from evalfleet_store.results import Result, current_result
from evalfleet_store.station import ResultStation
from evalfleet_task.datasets import Loaded
from evalfleet_task.grading.launches import StoredLaunch
from evalfleet_task.models.base import Prompter
from evalfleet_task.planning.balance import Pending, balance
from evalfleet_task.planning.changes import History
from evalfleet_task.planning.identities import Identified, identify
from evalfleet_task.planning.pairs import Asking, Line, Lists, refused
from evalfleet_task.planning.prompts import generation_settings, judge_defaults
from evalfleet_task.planning.reuse import KnownAnswers, Lookup


class Planner:
    def __init__(
        self,
        spec: EvalRunSpec,
        datasets: Sequence[Loaded],
        experiment: Experiment,
        plan: str,
        station: ResultStation | None,
    ) -> None:
        """Answers are looked for at `station` too, if there is one."""
        self.samples: dict[str, Sample] = {}
        self.warnings = [f"{item.dataset.name}: {note}" for item in datasets for note in item.notes]
        self._asked = digest(spec.dump())
        self._spec = spec.model_copy(update={"datasets": [item.dataset for item in datasets]})
        self._loaded = {item.dataset.name: item for item in datasets}
        self._experiment = experiment
        self._name = plan
        self._station = station
        self._history = History(experiment)
        # A folder for each attempt, so that one that was given up for dead cannot change a stored plan.
        self._folder = f"{plan_folder(plan)}/lists-{secrets.token_hex(4)}"
        self._versions = {name: dataset_version(item) for name, item in self._loaded.items()}
        self._subsets = {
            name: list(dict.fromkeys(row.subset for row in item.examples if row.subset is not None))
            for name, item in self._loaded.items()
        }
        partitioner = spec.infer_partitioner
        self._by_tokens = partitioner if partitioner and partitioner.cost == "Tokens" else None
        self._models: dict[str, PlannedModel] = {}
        self._pairs: list[PlannedPair] = []
        self._reports: dict[Pair, PairReport] = {}
        # The stored results of the pairs that gain no answer.
        self._results: dict[Pair, Result] = {}
        self._problems: list[str] = []

    def add_judge(self, judge: Model, prompter: Prompter) -> None:
        """Before the models. With another judge, a dataset is another, and its results are stale."""
        self._pin(judge, prompter)
        settings = generation_settings([judge_defaults(prompter.window), judge.generation], prompter)
        seed = self._spec.seed if settings.temperature else 0
        judged_by = [prompter.pin.identity, settings_in_key(settings), seed]
        if not prompter.pin.shareable:
            # With no revision, only its name tells it from another server's model of the same name.
            judged_by.append(judge.name)
        for dataset in self._spec.datasets:
            if dataset.judge == judge.name:
                self._versions[dataset.name] = digest([self._versions[dataset.name], judged_by])

    def add_model(self, model: Model, prompter: Prompter, only: Container[str] | None = None) -> None:
        """On every dataset, or on those named in `only`."""
        found = self._pin(model, prompter)
        station = None if found.apart_because else self._station
        known = KnownAnswers(self._experiment.storage, found.identity, station, found.lenders)
        pending = []
        for dataset in (item for item in self._spec.datasets if only is None or item.name in only):
            try:
                defaults = self._defaults(dataset, prompter)
                asking = Asking(model, dataset, prompter, found.identity, self._spec.seed, defaults)
                pending.append(self._add_pair(asking, known))
            except InvalidInputError as error:
                raise InvalidInputError(f"model {model.name} on dataset {dataset.name}: {error}") from None
        if known.damaged and any(
            self._reports[Pair(model.name, item.dataset)].pending_rows for item in pending
        ):
            self.warnings.append(
                f"model {model.name}: {count(len(known.damaged), 'stored answer')} failed the check "
                f"for damage, and will not be used (the first is {next(iter(known.damaged))})"
            )
        if settings := self._by_tokens:
            cuts = balance(pending, settings.task_size, combine=settings.strategy != "split")
            for name, pieces in cuts.items():
                pair = Pair(model.name, name)
                self._reports[pair] = self._reports[pair].model_copy(update={"pieces": pieces})

    def add_refused_model(self, model: Model, why: str) -> None:
        """Its rows stay in the plan as errors, so that the summary accounts for them."""
        self._problems.append(f"model {model.name}: {why}")
        for dataset in self._spec.datasets:
            pair = Pair(model.name, dataset.name)
            lists = self._new_lists(pair, dataset)
            lines = (
                refused(example, example.prompt, ("error", why), repeat)
                for example in self._loaded[dataset.name].examples
                for repeat in range(dataset.repeats or 1)
            )
            lists.write(lines, lambda _: None, by_prefix=False)
            self._record(pair, dataset, lists, {}, None)

    def plan(self) -> Plan:
        draft = Plan(
            created=datetime.now(UTC),
            asked=self._asked,
            spec=self._spec,
            models=self._models,
            pairs=self._pairs,
            report=PlanReport(experiment=self._experiment.name, pairs=[]),
        )
        launch = StoredLaunch(self._experiment, self._name, draft)
        pairs = [
            self._reports[pair.pair].model_copy(update={"scored": self._stands(launch, pair)})
            for pair in self._pairs
        ]
        report = PlanReport(
            experiment=self._experiment.name, pairs=pairs, problems=self._problems, warnings=self.warnings
        )
        return draft.model_copy(update={"report": report})

    def _pin(self, model: Model, prompter: Prompter) -> Identified:
        found = identify(model, prompter.pin, self._spec, self._history.plans, self._experiment.id)
        if found.apart_because and self._spec.station:
            self.warnings.append(f"model {model.name} {found.apart_because}, so it does not use the station")
        self._models[model.name] = PlannedModel(
            pin=prompter.pin,
            identity=found.identity,
            uses_station=not found.apart_because,
            chat_template=prompter.chats,
        )
        return found

    def _defaults(self, dataset: Dataset, prompter: Prompter) -> Generation | None:
        return self._loaded[dataset.name].generation

    def _lines(self, asking: Asking, known: KnownAnswers) -> Iterator[Line]:
        return asking.lines(self._loaded[asking.dataset.name].examples)

    def _add_pair(self, asking: Asking, known: KnownAnswers) -> Pending:
        dataset = asking.dataset
        pair, examples = Pair(asking.model.name, dataset.name), self._loaded[dataset.name].examples
        lookup, lists = Lookup(known, pair), self._new_lists(pair, dataset)
        # The earlier plans are read only if something is pending.
        explainer = cache(lambda: self._history.explainer(pair, asking.prompter.pin, asking.settings))
        lists.write(
            self._lines(asking, known),
            lambda key: explainer()(key) if lookup.is_new(key) else None,
            by_prefix=self._by_tokens is not None,
        )
        lookup.copy_borrowed()
        self._record(pair, dataset, lists, asking.settings, lookup)
        self.warnings += [f"{pair}: {warning}" for warning in asking.warnings()]
        if examples and dataset.name not in self.samples:
            self.samples[dataset.name] = asking.sample(examples[0])
        return Pending(dataset.name, not dataset.ranks_choices, lists.costs if self._by_tokens else [])

    def _new_lists(self, pair: Pair, dataset: Dataset) -> Lists:
        grading = [
            self._versions[dataset.name],
            dataset.max_rejected or 0,
            self._loaded[dataset.name].metrics,
        ]
        for name in filter(None, (pair.model, dataset.judge)):
            if (endpoint := self._spec.model(name).open_ai) and endpoint.opens_thinking is not None:
                grading.append([name, endpoint.opens_thinking])
        return Lists(self._experiment.storage, f"{self._folder}/{pair}", grading)

    def _record(
        self,
        pair: Pair,
        dataset: Dataset,
        lists: Lists,
        settings: dict[str, JsonValue],
        lookup: Lookup | None,
    ) -> None:
        planned = PlannedPair(
            model=pair.model,
            dataset=pair.dataset,
            rows=lists.rows,
            whole_rows=self._loaded[dataset.name].whole_rows,
            repeats=dataset.repeats or 1,
            version=self._versions[dataset.name][:6],
            metrics=self._loaded[dataset.name].metrics,
            scales=scales_of(self._loaded[dataset.name].scorer.metrics),
            is_graded=self._loaded[dataset.name].scorer.is_graded,
            fingerprint=lists.fingerprint.hexdigest(),
            subsets=self._subsets[dataset.name],
            settings=settings,
            rows_file=lists.rows_file,
            pending_file=lists.pending_file,
        )
        self._pairs.append(planned)
        # Also with rows pending, so that a result of a newer format is refused before a GPU is booked.
        result = current_result(self._experiment.storage, pair, planned.fingerprint)
        if result and not lists.costs and not (lookup and lookup.borrows):
            self._results[pair] = result
        self._reports[pair] = PairReport(
            model=pair.model,
            dataset=pair.dataset,
            ranks_choices=dataset.ranks_choices,
            judge=dataset.judge,
            refused=pair.model not in self._models,
            rows=lists.rows,
            requests=len(lists.keys),
            from_station=lookup.from_station if lookup else 0,
            pending_rows=len(lists.costs),
            pending_requests=lists.pending_because.total(),
            pending_tokens=sum(cost.tokens for cost in lists.costs),
            pending_because=dict(lists.pending_because),
        )

    def _stands(self, launch: StoredLaunch, pair: PlannedPair) -> bool:
        """Whether grading the same answers again would change nothing."""
        result = self._results.get(pair.pair)
        if result is None or result.problem is not None:
            return False
        if launch.was_altered(pair, result):
            self.warnings.append(f"{pair.pair}: its stored result fails its checksum, and is graded again")
            return False
        # A custom scorer may depend on more than its code, such as a word list or a service.
        is_custom = self._spec.dataset(pair.dataset).effective_scorer.type == "Custom"
        return result.grader == launch.graded(pair).grader and not is_custom


def dataset_version(loaded: Loaded) -> str:
    """The same for every model, and for a dataset under another name or in another file."""
    dataset = loaded.dataset
    settings = [
        dataset.ranks_choices,
        dataset.effective_scorer.model_copy(update={"judge": None, "allow_execution": None}).dump(),
        dataset.generation and dataset.generation.dump(),
        dataset.delimiter,
        dataset.few_shot and dataset.few_shot.separator,
        *filter(None, [loaded.generation and loaded.generation.dump(), dataset.blank]),
    ]
    version = hashlib.sha256(digest(settings).encode())
    for shots, rows in groupby(loaded.examples, key=lambda example: example.shots):
        version.update(digest([[shot.prompt, shot.answer] for shot in shots]).encode())
        for row in rows:
            rest = filter(None, [row.subset, row.also_right, row.inputs])
            version.update(
                digest([row.system, row.prompt, row.choices, row.gold, *row.history, *rest]).encode()
            )
    return version.hexdigest()
