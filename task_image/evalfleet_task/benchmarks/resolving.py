"""A manifest's dataset, laid over its benchmark's definition."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.models import Generation, Model
from evalfleet_api.text import listing, quote
from evalfleet_api.validation import parse
from evalfleet_task.benchmarks import catalog
from evalfleet_task.benchmarks.catalog import Benchmark
from evalfleet_task.datasets import Definition

_Fields = dict[str, Any]

# To set one of a group is to unset the others.
_ALTERNATIVES = (("prompt", "messages", "messagesFrom"), ("choices", "choicesFrom"))
_MERGED = ("hub", "fewShot", "scorer", "generation")


def resolve(dataset: Dataset, models: Sequence[Model]) -> Definition:
    if dataset.benchmark is None:
        if dataset.few_shot and dataset.few_shot.count is None and dataset.few_shot.path is None:
            raise InvalidInputError("fewShot: set count, or name a file of examples in path")
        return Definition(dataset)
    benchmark, given = catalog.find(dataset.benchmark), dataset.dump()
    fields, notes = _form(benchmark, dataset, models)
    defaults = fields.pop("generation", None)
    _require_known_subsets(dataset.subsets, fields.get("subsets"))
    if "path" in given.get("fewShot", {}):
        # It chooses among the benchmark's own rows.
        fields = _laid_over(fields, {"fewShot": {"where": None}})
    fields = _laid_over(fields, given | ({"hub": None} if dataset.config_map else {}))
    few_shot = fields.get("fewShot", {})
    if "count" not in few_shot and "path" not in few_shot:
        fields.pop("fewShot", None)
    whole = parse(Dataset, fields)
    generation = (
        None if defaults is None or whole.ranks_choices else parse(Generation, defaults, at="generation")
    )
    return Definition(whole, generation, takes_any_subsets=dataset.subsets is None, notes=notes)


def _form(benchmark: Benchmark, dataset: Dataset, models: Sequence[Model]) -> tuple[_Fields, list[str]]:
    """The benchmark's fields for the method that is asked for, or else that the models can answer."""
    fields = dict(benchmark.dataset)
    if fields.get("method") != "LogLikelihood" or dataset.ranks_choices:
        return fields, []
    chats = [model.name for model in models if not model.gives_likelihoods]
    if dataset.method is None and not chats:
        return fields, []
    if benchmark.generative is None:
        raise InvalidInputError(
            f"the benchmark {dataset.benchmark} needs log-likelihoods, and has no generative form; "
            "use a local model, or api Completions"
        )
    if dataset.method is None and len(chats) < len(models):
        raise InvalidInputError(
            f"the benchmark ranks choices by log-likelihood, which the Chat API of model {chats[0]} cannot "
            "answer; set method: Generate to ask every model for a letter, or use api Completions"
        )
    note = "a Chat API gives no log-likelihoods, so the generative form is used, whose scores differ"
    return _laid_over(fields, {"method": "Generate"} | benchmark.generative), [] if dataset.method else [note]


def _laid_over(under: Mapping[str, Any], over: Mapping[str, Any]) -> _Fields:
    fields = dict(under)
    for group in _ALTERNATIVES:
        if any(over.get(name) is not None for name in group):
            fields = {name: value for name, value in fields.items() if name not in group}
    if over.get("answer") is not None:
        fields.pop("answerIs", None)
    scorer, own = over.get("scorer") or {}, fields.get("scorer", {})
    if scorer.get("type", own.get("type")) != own.get("type"):
        fields = {name: value for name, value in fields.items() if name not in ("scorer", "metrics")}
    for name, value in over.items():
        fields[name] = _laid_over_plainly(fields.get(name, {}), value) if name in _MERGED and value else value
    return _laid_over_plainly(fields, {})


def _laid_over_plainly(under: Mapping[str, Any], over: Mapping[str, Any]) -> _Fields:
    return {name: value for name, value in {**under, **over}.items() if value is not None}


def _require_known_subsets(named: Sequence[str] | None, known: Sequence[str] | None) -> None:
    for name in named or ():
        if known and name not in known:
            close = get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"use {listing(known)}"
            raise InvalidInputError(f"subsets: the benchmark has no {quote(name)}; {hint}")
