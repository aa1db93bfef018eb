"""Making a plan: each model's requests for each dataset, less those that are answered."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from evalfleet_api import __version__
from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.hashing import digest
from evalfleet_api.models import Model
from evalfleet_api.reports import PairReport, PlanReport
from evalfleet_api.text import count
from evalfleet_task.datasets import Example
from evalfleet_task.models.base import Prompter
from evalfleet_task.planning.prompts import Rendered, Renderer, estimate_cost, generation_settings
from evalfleet_task.planning.reuse import KnownAnswers
from evalfleet_task.requests import Prompt, Request
from evalfleet_task.results import current_result, result_rows_file
from evalfleet_task.store import jsonl
from evalfleet_task.store.experiment import Experiment, Pair, plan_folder
from evalfleet_task.store.keys import RequestMaker, model_identity
from evalfleet_task.store.plans import (
    Plan,
    PlannedModel,
    PlannedPair,
    PlannedRow,
    Refusal,
    encode_pending,
    encode_row,
)


@dataclass(frozen=True, slots=True)
class _Line:
    """A row, with the requests that nothing has answered and no row before it has asked."""

    row: PlannedRow
    pending: list[Request] = field(default_factory=list)
    tokens: int = 0


class Planner:
    def __init__(
        self, spec: EvalRunSpec, examples: Mapping[str, Sequence[Example]], experiment: Experiment, plan: str
    ) -> None:
        self._spec = spec
        self._examples = examples
        self._experiment = experiment
        # A folder for each attempt, so that one that was given up for dead cannot change a stored plan.
        self._folder = f"{plan_folder(plan)}/lists-{secrets.token_hex(4)}"
        self._versions = {item.name: dataset_version(item, examples[item.name]) for item in spec.datasets}
        self._models: dict[str, PlannedModel] = {}
        self._pairs: list[PlannedPair] = []
        self._reports: list[PairReport] = []
        self._problems: list[str] = []
        self._warnings: list[str] = []

    def add_model(self, model: Model, prompter: Prompter) -> None:
        identity = model_identity(prompter.pin, self._experiment.id)
        self._models[model.name] = PlannedModel(pin=prompter.pin, identity=identity)
        known = KnownAnswers(self._experiment.storage, identity)
        for dataset in self._spec.datasets:
            pair = Pair(model.name, dataset.name)
            try:
                self._add_pair(pair, dataset, self._lines(model, dataset, prompter, known))
            except InvalidInputError as error:
                raise InvalidInputError(f"model {model.name} on dataset {dataset.name}: {error}") from None

    def add_refused_model(self, model: Model, why: str) -> None:
        """Its rows stay in the plan as errors, so that the summary accounts for them."""
        self._problems.append(f"model {model.name}: {why}")
        for dataset in self._spec.datasets:
            rows = (_row(item, item.prompt, [], ("error", why)) for item in self._examples[dataset.name])
            self._add_pair(Pair(model.name, dataset.name), dataset, map(_Line, rows))

    def plan(self) -> Plan:
        report = PlanReport(
            experiment=self._experiment.name,
            pairs=self._reports,
            problems=self._problems,
            warnings=self._warnings,
        )
        return Plan(spec=self._spec, models=self._models, pairs=self._pairs, report=report)

    def _lines(
        self, model: Model, dataset: Dataset, prompter: Prompter, known: KnownAnswers
    ) -> Iterator[_Line]:
        pair = Pair(model.name, dataset.name)
        settings = None if dataset.ranks_choices else generation_settings(model, dataset, prompter.window)
        output_tokens = settings.max_tokens if settings else 0
        renderer = Renderer(dataset, prompter, output_tokens)
        maker = RequestMaker(self._models[model.name].identity, self._spec.seed)
        previous: Rendered | None = None
        shortened = too_long = 0
        with known.lookup(pair) as is_new:
            for row in renderer.render(self._examples[dataset.name]):
                if not renderer.fits(row):
                    too_long += 1
                    yield _Line(
                        _row(
                            row.example, row.prompt, [], ("rejected", _too_long(row, prompter, output_tokens))
                        )
                    )
                    continue
                shortened += row.dropped_shots > 0
                requests: list[Request] = (
                    [maker.generation(row.prompt, settings)]
                    if settings
                    else [maker.likelihood(str(row.prompt), end) for end in row.continuations]
                )
                pending = [request for request in requests if is_new(request.key)]
                tokens = estimate_cost(row, previous, output_tokens) if pending else 0
                previous = row if pending else previous
                yield _Line(
                    _row(row.example, row.prompt, [request.key for request in requests]), pending, tokens
                )
        window = f"the window of {prompter.window} tokens"
        if shortened:
            self._warnings.append(
                f"{pair}: {count(shortened, 'row')} lost few-shot examples, to fit {window}"
            )
        if too_long:
            self._warnings.append(
                f"{pair}: {count(too_long, 'row')} cannot fit {window}, and will not be asked"
            )

    def _add_pair(self, pair: Pair, dataset: Dataset, lines: Iterable[_Line]) -> None:
        storage = self._experiment.storage
        rows_file, pending_file = (f"{self._folder}/{pair}/{name}.jsonl.gz" for name in ("rows", "pending"))
        version = self._versions[dataset.name]
        fingerprint = hashlib.sha256(digest([version, dataset.max_rejected or 0]).encode())
        keys: set[str] = set()
        rows = pending_rows = pending_requests = tokens = 0
        with (
            jsonl.compressed_writer(storage, rows_file) as write_row,
            jsonl.compressed_writer(storage, pending_file) as write_pending,
        ):
            for line in lines:
                encoded = encode_row(line.row)
                write_row(encoded)
                fingerprint.update(encoded)
                keys.update(line.row.keys)
                rows += 1
                if line.pending:
                    write_pending(encode_pending(line.pending))
                    pending_rows += 1
                    pending_requests += len(line.pending)
                    tokens += line.tokens
        planned = PlannedPair(
            model=pair.model,
            dataset=pair.dataset,
            rows=rows,
            version=version[:6],
            fingerprint=fingerprint.hexdigest(),
            rows_file=rows_file,
            pending_file=pending_file,
        )
        self._pairs.append(planned)
        self._reports.append(
            PairReport(
                model=pair.model,
                dataset=pair.dataset,
                rows=rows,
                requests=len(keys),
                pending_rows=pending_rows,
                pending_requests=pending_requests,
                pending_tokens=tokens,
                scored=not pending_rows and self._is_scored(planned),
            )
        )

    def _is_scored(self, pair: PlannedPair) -> bool:
        storage = self._experiment.storage
        result = current_result(storage, pair.pair, pair.fingerprint)
        # Another release may have mended a scorer.
        whole = result is not None and result.problem is None and result.scored_by == __version__
        return whole and storage.exists(result_rows_file(pair.pair))


def dataset_version(dataset: Dataset, examples: Iterable[Example]) -> str:
    """The same for every model, and for a dataset under another name or in another file."""
    settings = [
        dataset.ranks_choices,
        dataset.effective_scorer.dump(),
        dataset.generation and dataset.generation.dump(),
        dataset.delimiter,
        dataset.few_shot and dataset.few_shot.separator,
    ]
    version = hashlib.sha256(digest(settings).encode())
    for shots, rows in groupby(examples, key=lambda example: example.shots):
        version.update(digest([[shot.prompt, shot.answer] for shot in shots]).encode())
        for row in rows:
            version.update(digest([row.system, row.prompt, row.choices, row.gold]).encode())
    return version.hexdigest()


def _row(example: Example, prompt: Prompt, keys: list[str], refusal: Refusal | None = None) -> PlannedRow:
    return PlannedRow(
        example.index,
        example.id,
        prompt,
        list(example.choices),
        example.gold,
        example.gold_choice,
        keys,
        refusal,
    )


def _too_long(row: Rendered, prompter: Prompter, output_tokens: int) -> str:
    budget = f" and maxTokens is {output_tokens}" if output_tokens else ""
    return (
        f"{row.example.origin} takes {row.tokens - output_tokens} tokens{budget}, "
        f"but the model's window holds {prompter.window}"
    )
