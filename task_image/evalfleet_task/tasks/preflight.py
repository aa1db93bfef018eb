"""Plan's checks of the endpoints, so that no GPU is booked for a run that an endpoint would fail."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any

from evalfleet_api import headers, preflight_variables
from evalfleet_api.endpoints import OpenAI, key_refusal
from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.models import Model
from evalfleet_api.pods import layer_pods, without_env_values
from evalfleet_api.stages import Runner
from evalfleet_api.validation import parse
from evalfleet_api.work import Shard, TaskFile
from evalfleet_store import answers
from evalfleet_store.experiment import PREDICTIONS, Experiment, Pair, predictions_folder
from evalfleet_store.plans import Plan, PlannedPair, read_pending_rows
from evalfleet_store.requests import Failure, Reply
from evalfleet_store.results import discard_result
from evalfleet_task.models.base import answer

# Several probes are needed, because a prefix cache can hide one echo.
_PROBES = 3
_PROBE_SECONDS = 60
# The programs whose Completions API has no echo.
_WITHOUT_ECHO = ("llama-server", "ollama", "transformers")
# The runner and pod settings that decide a task's environment variables, and its network.
_VARIABLES = ("env", "envFrom", "extraEnvs", "extraArgs", "bashrcPath", "condaEnvName")
_NETWORK = (
    "labels",
    "annotations",
    "serviceAccountName",
    "partition",
    "resourceId",
    "queueName",
    "hostNetwork",
)


def storable_spec(manifest: Any) -> EvalRunSpec:
    """The spec without secrets. The values of its headers stay in this process's environment."""
    given = parse(EvalRunSpec, manifest, at="spec")
    headers.keep_in_environment(headers.values_of(model.open_ai for model in given.models_and_judges))
    spec = parse(EvalRunSpec, without_env_values(manifest), at="spec")
    for model in spec.models_and_judges:
        if words := model.open_ai and key_refusal(model.open_ai):
            raise InvalidInputError(f"model {model.name}: {words}")
    return spec


class Preflight:
    """Checks only the endpoints that are about to be asked. A dry run sends nothing."""

    def __init__(self, file: TaskFile, root: Path, experiment: Experiment, plan: Plan) -> None:
        self._is_dry = file.dry_run
        self._in_pod = file.confinement is not None and file.confinement.set_by == "operator"
        self._root = root
        self._storage = experiment.storage
        self._plan = plan
        self._spec = plan.spec

    def check_judges(self) -> list[str]:
        """Raises for a judge that cannot be asked, or only warns if its own tasks run somewhere else."""
        warnings = []
        for place, judge in enumerate(self._spec.judges_at_work):
            if judge.open_ai is None or not self._is_asked_after_inference(judge):
                continue
            # Imported lazily, since aiohttp is slow to import.
            from evalfleet_task.models.openai.access import Access
            from evalfleet_task.models.openai.checks import require_usable

            with _laid_over_environment(preflight_variables.prefix_of(place)):
                try:
                    (Access if self._is_dry else require_usable)(judge.open_ai, self._root)
                except (PermanentError, ConnectionError) as error:
                    if self._is_dry or self._may_differ(judge, judge.open_ai, error):
                        warnings.append(
                            f"the judge {judge.name} cannot be asked from where Plan runs: {error}"
                        )
                    else:
                        kind = InvalidInputError if isinstance(error, PermanentError) else ConnectionError
                        raise kind(f"judge {judge.name}: {error}") from None
        return warnings

    def refused_models(self) -> dict[str, Exception]:
        """The models that must score choices, but whose endpoints give no log-probabilities."""
        refused: dict[str, Exception] = {}
        for model in self._spec.models if self._spec.mode in ("All", "Infer") else ():
            pairs = [
                self._plan.pair(pair.model, pair.dataset)
                for pair in self._plan.report.pairs
                if pair.model == model.name and pair.ranks_choices and pair.pending_rows
            ]
            if model.open_ai and pairs and (why := self._lack_of_echo(model, model.open_ai, pairs[0])):
                refused[model.name] = PermanentError(f"dataset {pairs[0].dataset}: {why}")
        return refused

    def _is_asked_after_inference(self, judge: Model) -> bool:
        pending = [pair for pair in self._plan.report.pairs if pair.pending_rows]
        if self._spec.mode != "All" or not pending:
            return False
        judged = [item.name for item in self._spec.datasets if judge in self._spec.judges_of(item)]
        return any(pair.dataset in judged for pair in pending) or not all(
            answers.segments(self._storage, predictions_folder(Pair(judge.name, name))) for name in judged
        )

    def _lack_of_echo(self, model: Model, settings: OpenAI, pair: PlannedPair) -> str | None:
        identity = self._plan.models[model.name].identity
        # Do not refuse a model that has answers, since that would replace its scores.
        if answers.segments(self._storage, f"{PREDICTIONS}/{model.name}", identity):
            return None
        from evalfleet_task.models.openai.engine import EndpointEngine
        from evalfleet_task.models.openai.likelihoods import NO_ECHO

        if settings.launch:
            return NO_ECHO.message if PurePath(settings.launch.command[0]).name in _WITHOUT_ECHO else None
        if self._is_dry or self._differences(model):
            return None
        hasty = settings.model_copy(
            update={"retries": 0, "timeout_seconds": min(settings.timeout_seconds, _PROBE_SECONDS)}
        )
        replies: list[Reply] = []
        rows = read_pending_rows(self._storage, pair, [Shard(dataset=pair.dataset, end=_PROBES)])
        # Other errors are left to the Infer task, which books no GPU for an endpoint.
        with (
            suppress(PermanentError, ConnectionError),
            closing(EndpointEngine(hasty, 1, self._root)) as engine,
        ):
            for request in islice(chain.from_iterable(rows), _PROBES):
                answer(engine, [request], replies.extend)
                if replies[-1] != Failure(request.key, "error", NO_ECHO.message):
                    break
            else:
                return NO_ECHO.message
        if kept := [reply for reply in replies if not isinstance(reply, Failure)]:
            discard_result(self._storage, pair.pair)
            with answers.SegmentWriter(self._storage, predictions_folder(pair.pair), identity) as file:
                file.write(kept)
        return None

    def _may_differ(self, judge: Model, settings: OpenAI, error: Exception) -> bool:
        """Whether the cause may be only that Plan does not run where the judge is asked."""
        differences = self._differences(judge)
        if self._in_pod and preflight_variables.for_plan(self._spec):
            differences -= {"env", "envFrom"}
        # Kubernetes leaves a reference as it is where the pod lacks that variable.
        if any("$(" in os.environ.get(name, "") for name in settings.key_variables):
            return True
        return bool(differences if isinstance(error, ConnectionError) else differences - set(_NETWORK))

    def _differences(self, model: Model) -> set[str]:
        here, there = self._place(self._spec.eval_runner, None), self._place(self._spec.infer_runner, model)
        files = ["volumeMounts"] if model.open_ai and model.open_ai.ca_file else []
        return {
            name
            for name in ("type", "bridge", *_VARIABLES, *_NETWORK, *files)
            if here.get(name) != there.get(name)
        }

    def _place(self, runner: Runner, model: Model | None) -> dict[str, Any]:
        if runner.type not in (None, "Kubernetes"):
            kind = runner.type if runner.is_scheduled or runner.bridge else None
            return runner.of(runner.type).dump() | {"type": kind, "bridge": runner.bridge}
        return layer_pods(runner.pod, model.pod if model else None).dump() if self._in_pod else {}


@contextmanager
def _laid_over_environment(prefix: str) -> Iterator[None]:
    """Temporarily sets each variable that has this prefix under its name without the prefix."""
    given = {
        name.removeprefix(prefix): value for name, value in os.environ.items() if name.startswith(prefix)
    }
    before = {name: os.environ[name] for name in given if name in os.environ}
    os.environ.update(given)
    try:
        yield
    finally:
        for name in given:
            del os.environ[name]
        os.environ.update(before)
