"""Plan: all that needs data or credentials, done before a GPU is booked."""

import logging
from collections.abc import Mapping
from functools import cached_property

from evalfleet_api import API_VERSION
from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.models import Model
from evalfleet_api.pods import without_env_values
from evalfleet_api.reports import PlanReport
from evalfleet_api.text import count
from evalfleet_api.validation import parse
from evalfleet_task.datasets import Example, load_examples
from evalfleet_task.models.base import Prompter
from evalfleet_task.models.kinds import open_prompter
from evalfleet_task.planning.planner import Planner
from evalfleet_task.store.experiment import (
    Experiment,
    continue_experiment,
    encode_document,
    new_experiment,
    plan_file,
    plan_folder,
)
from evalfleet_task.store.plans import Plan, read_plan
from evalfleet_task.store.storage import write_bytes
from evalfleet_task.tasks.base import Task, explain

log = logging.getLogger(__name__)

# Beside the experiments, so that a folder of weights is hashed once for all of them.
_MEMO_FOLDER = ".hashes"


class PlanTask(Task):
    def _run(self) -> PlanReport:
        self.state_collector.phase = "planning"
        spec = parse(EvalRunSpec, without_env_values(self.file.manifest), at="spec")
        self._open_log("plan/plan")
        # Tasks may already hold ranges of this plan, so a second attempt only repeats the report.
        if read_plan(self._experiment, self.file.plan) is None:
            self._store(self._make_plan(spec))
        return self._plan.report

    @cached_property
    def _experiment(self) -> Experiment:
        if owner := self.file.new_experiment_for:
            return new_experiment(self._work_dir, self.file.experiment, owner)
        return continue_experiment(self._work_dir, self.file.experiment, owner=self.file.plan)

    def _make_plan(self, spec: EvalRunSpec) -> Plan:
        examples = self._load_datasets(spec)
        planner = Planner(spec, examples, self._experiment, self.file.plan)
        errors: dict[str, Exception] = {}
        for model in spec.models:
            try:
                prompter = self._open(model)
            except Exception as error:
                log.error("model %s: %s", model.name, explain(error))
                errors[model.name] = error
                planner.add_refused_model(model, explain(error))
            else:
                planner.add_model(model, prompter)
        if len(errors) == len(spec.models):
            raise _nothing_can_run(errors)
        plan = planner.plan()
        for pair in plan.report.pairs:
            pending = f"{pair.pending_requests:,} of {count(pair.requests, 'request')}"
            log.info(
                "%s/%s: %s to ask, about %d tokens", pair.model, pair.dataset, pending, pair.pending_tokens
            )
        for warning in plan.report.warnings:
            log.warning("%s", warning)
        return plan

    def _load_datasets(self, spec: EvalRunSpec) -> dict[str, list[Example]]:
        examples, problems = {}, []
        for dataset in spec.datasets:
            try:
                examples[dataset.name] = load_examples(dataset, self._root, spec.seed)
            except InvalidInputError as error:
                problems.append(f"dataset {dataset.name}: {error}")
        if problems:
            raise InvalidInputError("\n".join(problems))
        return examples

    def _open(self, model: Model) -> Prompter:
        prompter = open_prompter(model, self._root, self._work_dir.child(_MEMO_FOLDER))
        log.info("model %s is pinned to %s", model.name, prompter.pin.identity)
        return prompter

    def _store(self, plan: Plan) -> None:
        storage = self._experiment.storage
        manifest = {"apiVersion": API_VERSION, "kind": "EvalRun", "metadata": {"name": self.file.run}}
        document = encode_document(manifest | {"spec": plan.spec.dump()})
        write_bytes(storage, f"{plan_folder(self.file.plan)}/manifest.json", document)
        storage.create(plan_file(self.file.plan), encode_document(plan.model_dump(mode="json")))


def _nothing_can_run(errors: Mapping[str, Exception]) -> Exception:
    words = "\n".join(f"model {name}: {explain(error)}" for name, error in errors.items())
    if all(isinstance(error, InvalidInputError) for error in errors.values()):
        return InvalidInputError(words)
    permanent = all(isinstance(error, PermanentError) for error in errors.values())
    return PermanentError(words) if permanent else ConnectionError(words)
