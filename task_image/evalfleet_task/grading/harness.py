"""The scores of an `lmEval` dataset: each task's by its own metrics, and each group's by the harness."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from evalfleet_api.metrics import Metric
from evalfleet_api.summary import Score
from evalfleet_store.harness import HarnessTask
from evalfleet_store.plans import Plan, PlannedPair
from evalfleet_store.results import Resamples
from evalfleet_task.grading.aggregation import UNKNOWN_METRIC, Scored, Tally
from evalfleet_task.programs.harness import HarnessProgram

# A task's scores, by the harness's metric and filter.
_ByKey = Mapping[tuple[str, str], Score]


class HarnessTally(Tally):
    # Each of a group's tasks may have metrics of its own.
    max_metrics = 4096

    def __init__(self, plan: Plan, pair: PlannedPair, program: HarnessProgram) -> None:
        super().__init__(plan, pair)
        self._program, self._record = program, program.record

    def _scores(self, problem: str | None, has_gaps: Callable[[Sequence[int]], bool]) -> Iterator[Scored]:
        by_task: dict[str, _ByKey] = {}
        lacking, found = set(), list[Scored]()
        for task in self._record.tasks:
            subset = self._record.subset_of(task.name)
            rows = range(self._pair.rows) if subset is None else self._subsets[subset]
            if withheld := problem is not None and has_gaps(rows):
                lacking.add(task.name)
            own = dict(self._of_task(task, rows, withheld=withheld))
            by_task[task.name] = {key: scored.score for key, scored in own.items()}
            found += own.values()
        means = [
            Scored(score)
            for group in self._program.tasks.groups.values()
            for score in self._of_group(group, by_task, lacking)
        ]
        return iter(sorted([*means, *found], key=lambda scored: scored.score.subset is not None))

    def _of_task(
        self, task: HarnessTask, rows: Sequence[int], *, withheld: bool
    ) -> Iterator[tuple[tuple[str, str], Scored]]:
        subset, graded = self._record.subset_of(task.name), self._program.graded[task.name]
        mode = "gen" if task.output_type == "generate_until" else "ll"
        labels = {"mode": mode, "partial": task.rows < task.whole_rows or None}
        for key, own in graded.items():
            metric, values = own.of_task()
            # As in the harness, a metric is over the rows that gave it a value. A row with a gap stays in.
            gaps = {row: None for row in rows if row not in values and self._is_open[row]}
            stored = {**values, **gaps}
            score, why, _ = self._score(metric, stored, subset, sorted(stored), withheld=withheld)
            why = why and why.partition("; correct it")[0]
            yield key, Scored(score.model_copy(update=labels), why, is_fault=not own.is_undefined)
        if not graded:
            score, _, _ = self._score(Metric(UNKNOWN_METRIC), None, subset, rows, withheld=True)
            why = None if withheld else f"{task.name} gave no row a metric"
            yield (UNKNOWN_METRIC, "none"), Scored(score.model_copy(update=labels), why, is_fault=True)

    def _of_group(self, group: Any, by_task: Mapping[str, _ByKey], lacking: set[str]) -> Iterator[Score]:
        tasks = {task.task_name: by_task[task.task_name] for task in group.get_all_tasks()}
        sizes = {name: max(score.rows for score in own.values()) for name, own in tasks.items()}
        keys = {
            f"{metric},{pipeline}": (metric, pipeline) for own in tasks.values() for metric, pipeline in own
        }

        def aggregated(value_of: Callable[[Score], float | None]) -> Mapping[str, Any]:
            """In the harness's units. Where a member has no value, the group's is NaN."""
            given: dict[str, dict[str, Any]] = {name: {"sample_len": size} for name, size in sizes.items()}
            for name, own in tasks.items():
                for (metric, pipeline), score in own.items():
                    value, error, factor = value_of(score), score.stderr, score.factor
                    given[name][f"{metric},{pipeline}"] = float("nan") if value is None else value / factor
                    given[name][f"{metric}_stderr,{pipeline}"] = "N/A" if error is None else error / factor
            result: Mapping[str, Any] = group.aggregate(given)
            return result

        means = aggregated(lambda score: score.value)
        for name in (name for name in means if name in keys):
            key = keys[name]
            members = [own[key] for own in tasks.values() if key in own]
            # A task without a graded row has not named its metrics, and must not drop out of the mean.
            unnamed = [
                score
                for task in lacking & tasks.keys()
                if key not in tasks[task]
                for score in tasks[task].values()
            ]
            score = self._without_value(group.name, members, unnamed)
            value, error = means[name], means[f"{key[0]}_stderr,{key[1]}"]
            if not math.isnan(value) and not unnamed:
                error = None if error == "N/A" or math.isnan(error) else score.factor * float(error)
                score = score.model_copy(update={"value": score.factor * value, "stderr": error})
                self._resample(score, members, sizes if self._is_by_size(group, key[0]) else {})
            elif not unnamed and all(one.value is not None or one.value_bounds for one in members):
                ends = (
                    aggregated(lambda one, end=end: one.value_bounds[end] if one.value_bounds else one.value)  # type: ignore[misc]
                    for end in (0, 1)
                )
                score = score.model_copy(update={"value_bounds": [score.factor * end[name] for end in ends]})
            yield score

    def _without_value(self, group: str, members: Sequence[Score], unnamed: Sequence[Score]) -> Score:
        counted = [*members, *{score.subset: score for score in unnamed}.values()]
        outcomes: Counter[str] = Counter()
        for member in counted:
            outcomes.update(member.outcomes)
        subset, modes = self._record.subset_of(group), {member.mode for member in counted}
        return members[0].model_copy(
            update={
                **dict.fromkeys(("value", "stderr", "value_bounds")),
                "subset": subset,
                "unit": "Percent" if all(member.unit == "Percent" for member in members) else "Plain",
                "mode": modes.pop() if len(modes) == 1 else "mixed",
                "rows": sum(member.rows for member in counted),
                "partial": any(member.partial for member in counted) or None,
                "whole_rows": self._pair.whole_rows if subset is None else None,
                "served_as": (subset is None and self._served[self._pair.model].names) or None,
                "outcomes": dict(outcomes),
            }
        )

    @staticmethod
    def _is_by_size(group: Any, metric: str) -> bool:
        return all(mean.weight_by_size for mean in group.aggregate_metric_list if mean.metric == metric)

    def _resample(self, score: Score, members: Sequence[Score], sizes: Mapping[str, int]) -> None:
        """A mean of corpus metrics is resampled task by task, for `compare`."""
        from lm_eval.api.metrics import aggregate_subtask_metrics

        known = {one.subset: one.values for one in self._resamples if one.metric == score.metric}
        if all(member.subset in known and member.unit == score.unit for member in members):
            weights = [sizes.get(str(member.subset), 1) for member in members]
            draws = zip(*(known[member.subset] for member in members), strict=False)
            means = [aggregate_subtask_metrics(draw, weights) for draw in draws]
            self._resamples.append(Resamples.of(score.metric, score.subset, means))
