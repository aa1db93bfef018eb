"""A model's datasets, subsets and summary groups as the harness's tasks and groups."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalfleet.commands.export.reading import Launch
from evalfleet_api.datasets import Dataset
from evalfleet_api.groups import EVERY_SUBSET, split_name
from evalfleet_api.summary import Score
from evalfleet_store.experiment import Pair
from evalfleet_store.harness import HarnessRecord

_OUTPUT_TYPES = {"LogLikelihood": "multiple_choice", "Perplexity": "loglikelihood_rolling"}

_BySubset = Mapping[str | None, Sequence[Score]]


@dataclass
class Entry:
    """A task or a group. Names are unique among a model's entries."""

    name: str
    # Where its scores and rows are.
    dataset: str
    subset: str | None
    scores: Sequence[Score]
    version: Any
    alias: str | None = None
    # Only a group has children, and only a task has a config.
    children: list[str] | None = None
    config: dict[str, Any] | None = None
    whole_rows: int | None = None
    higher_is_better: Mapping[str, bool | None] = field(default_factory=dict)
    # For the harness's own tasks and groups: the dataset's settings, without those that name the task.
    asked: dict[str, Any] | None = None

    @property
    def is_harness(self) -> bool:
        return self.asked is not None

    def split(self, metric: str) -> tuple[str, str]:
        """The harness's metric and filter. Its keys are cut at the first comma."""
        name, _, pipeline = metric.partition(",") if self.is_harness else (metric.replace(",", "_"), "", "")
        return name, pipeline or "none"


def entries_of(launch: Launch, model: str) -> list[Entry]:
    found: dict[str, Entry] = {}
    # The name that each dataset and subset got.
    names: dict[tuple[str, str | None], str] = {}

    def add(entries: list[Entry], dataset: str) -> None:
        # A task that two datasets reach alike is listed once. Otherwise the later dataset's name goes first.
        clashes = any(one.name in found and not _is_same(one, found[one.name]) for one in entries)
        renamed: dict[str, str] = {}
        for one in entries:
            name = one.name if not clashes else dataset if one.subset is None else f"{dataset}_{one.name}"
            while (name in found and clashes) or name in renamed.values():
                name += "_"
            renamed[one.name] = name
        for one in entries:
            one.name = names[dataset, one.subset] = renamed[one.name]
            one.children = one.children and [renamed.get(child, child) for child in one.children]
            found.setdefault(one.name, one)

    for dataset in launch.spec.datasets:
        scores = defaultdict(list)
        for score in launch.scores(Pair(model, dataset.name)):
            scores[score.subset].append(score)
        record = launch.harness_record(dataset)
        add(list(_of_harness(dataset, record, scores) if record else _of_ours(dataset, scores)), dataset.name)
    for group in launch.spec.summary_groups or ():
        means = launch.scores(Pair(model, group.name))
        add([Entry(group.name, group.name, None, means, means[0].version if means else None)], group.name)
        found[names[group.name, None]].children = [
            name
            for dataset, subset in map(split_name, group.members)
            for (its, part), name in names.items()
            if its == dataset and (part is not None if subset == EVERY_SUBSET else part == subset)
        ]
    return list(found.values())


def _is_same(one: Entry, other: Entry) -> bool:
    return one.is_harness and (one.asked, one.config, one.children) == (
        other.asked,
        other.config,
        other.children,
    )


def _of_harness(dataset: Dataset, record: HarnessRecord, scores: _BySubset) -> Iterator[Entry]:
    asked = dataset.model_dump(exclude={"name": True, "lm_eval": {"task", "digest"}})
    for task in record.tasks:
        subset = record.subset_of(task.name)
        yield Entry(
            task.name,
            dataset.name,
            subset,
            scores[subset],
            task.version,
            alias=task.config.get("task_alias"),
            config=task.config,
            whole_rows=task.whole_rows,
            higher_is_better=task.higher_is_better,
            asked=asked,
        )
    for group in record.groups:
        subset = record.subset_of(group.name)
        yield Entry(
            group.name,
            dataset.name,
            subset,
            scores[subset],
            group.version,
            alias=group.alias,
            children=list(group.children),
            asked=asked,
        )


def _of_ours(dataset: Dataset, scores: _BySubset) -> Iterator[Entry]:
    """A dataset with subsets is a group, whose tasks are named as the harness names MMLU's."""
    tasks = {subset: f"{dataset.name}_{subset}" for subset in scores if subset is not None}
    version = next((score.version for own in scores.values() for score in own), None)
    for subset, name in tasks.items() or [(None, dataset.name)]:
        own = scores[subset]
        config = {
            "task": name,
            "dataset_path": dataset.path or (dataset.hub and dataset.hub.id),
            "dataset_name": subset,
            "output_type": _OUTPUT_TYPES.get(dataset.method or "", "generate_until"),
            # Without a count, the examples are all the rows of a file, whose number is not stored.
            "num_fewshot": dataset.few_shot.count if dataset.few_shot else 0,
            "repeats": dataset.repeats or 1,
            "metric_list": [{"metric": one.metric, "higher_is_better": one.higher_is_better} for one in own],
            "metadata": {"version": version},
        }
        yield Entry(
            name,
            dataset.name,
            subset,
            own,
            version,
            config={key: value for key, value in config.items() if value is not None},
            whole_rows=(own[0].whole_rows or (None if own[0].partial else own[0].rows)) if own else None,
        )
    if tasks:
        yield Entry(dataset.name, dataset.name, None, scores[None], version, children=list(tasks.values()))
