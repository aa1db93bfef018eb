"""The program of an `lmEval` dataset: the row's requests at once, then the task's own grading."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import groupby, islice
from typing import Any

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.lm_eval import metric_name
from evalfleet_api.metrics import Metric
from evalfleet_store.harness import HarnessRecord, record_file
from evalfleet_store.plans import PlannedRow, Refusal
from evalfleet_store.requests import Failure, Generated, Likelihood, Reply
from evalfleet_task import user_code
from evalfleet_task.harness import cells, definitions, grading, loading
from evalfleet_task.harness.metrics import TaskMetric, number
from evalfleet_task.programs.base import Planned, Program, Steps
from evalfleet_task.scorers import Grade
from evalfleet_task.scorers.code.sandbox import SandboxError

_Filtered = dict[str, list[Any]]


class HarnessProgram(Program):
    takes_free_text = True

    def __init__(self, dataset: Dataset) -> None:
        settings = loading.settings_of(dataset)
        self.name, self.metrics = settings.task, {}
        self._think_end = settings.think_end_token
        self.record = _stored_record(settings.digest or "")
        self._open = ExitStack()
        self.tasks = self._open.enter_context(loading.reopened(dataset, user_code.root(), self.record))
        executor = self.tasks.workspace.executor
        # Other tasks' functions may set alarms, which only the main thread can.
        if all(getattr(task, "UNSAFE_CODE", False) for task in self.tasks.tasks.values()):
            self.workers = executor.workers
        # By task, and then by the metric's name and filter.
        self.graded: defaultdict[str, dict[tuple[str, str], TaskMetric]] = defaultdict(dict)
        self._filtered: dict[int, _Filtered | Refusal] = {}
        self._row_metrics: dict[int, dict[str, Metric]] = {}
        self._rows = {task.name: task.rows for task in self.record.tasks}
        whole = self.tasks.groups.get(self.record.whole or "")
        means = (whole and whole.aggregate_metric_list) or ()
        self._unweighted = {mean.metric for mean in means if not mean.weight_by_size}

    def task_of(self, row: PlannedRow) -> str:
        return row.subset or self.record.tasks[0].name

    def read_ahead(
        self, rows: Iterable[PlannedRow], replies_to: Callable[[PlannedRow], Sequence[Reply | None]]
    ) -> Iterator[PlannedRow]:
        for name, own in groupby(rows, self.task_of):
            planned, answered = list(own), {}
            for row in planned:
                replies = replies_to(row)
                if not any(reply is None or isinstance(reply, Failure) for reply in replies):
                    cells_of_row = cells.restored(row.columns, row.inputs, "rowForFilters")
                    answered[row.index] = grading.Answered(
                        cells_of_row, _responses(row, replies, self._think_end)
                    )
            # A task may break ties at random, and its grades must not depend on the tasks before it.
            loading.seed_all(self.record.seeds)
            try:
                filtered = grading.apply_filters(self.tasks.tasks[name], list(answered.values()))
                self._filtered.update(zip(answered, filtered, strict=True))
            except Exception as error:
                self._filtered.update(dict.fromkeys(answered, self._failure(f"a filter of {name}", error)))
            yield from planned

    def start(self, row: PlannedRow) -> Steps:
        replies = yield Planned.QUESTION
        name, filtered = self.task_of(row), self._filtered.pop(row.index)
        if isinstance(filtered, tuple):
            return filtered
        task, shown = self.tasks.tasks[name], cells.plain(filtered)
        try:
            values = grading.grade(task, cells.restored(row.columns, row.inputs), filtered)
        except (SandboxError, PermanentError):
            raise
        except (Exception, SystemExit) as error:
            return self._failure(f"grading by {name}", error)
        scores: dict[str, Any] = {}
        metrics, picks = {}, {}
        for (metric, pipeline), value in values.items():
            label = metric_name(str(metric), pipeline)
            if (metric, pipeline) not in self.graded[name]:
                # Another thread may have added it since.
                self.graded[name].setdefault((metric, pipeline), TaskMetric(task, metric, label))
            own = self.graded[name][metric, pipeline]
            own.values[row.index], metrics[label] = value, own.of_row(value)
            if metrics[label].is_corpus:
                # A result row takes no null for a row's statistics.
                scores[label] = "None" if value is None else cells.plain(value)
            else:
                scores[label] = number(value)
            picks[label] = _extracted(task.OUTPUT_TYPE, shown[pipeline], row)
        self._row_metrics[row.index] = metrics
        responses = cells.plain([own for _, own in _responses(row, replies, self._think_end)])
        details = {"requests": row.inputs["requests"], "responses": responses, "filtered": shown}
        return Grade(next(iter(picks.values()), None), scores, details, extracted_by=picks)

    def metrics_of(self, row: PlannedRow) -> Mapping[str, Metric]:
        return self._row_metrics.get(row.index, {})

    def weights(self, row: PlannedRow) -> Mapping[str, float]:
        """Where a group's tasks count alike, so that `compare` finds the group's mean from the rows."""
        names = self._row_metrics.pop(row.index, ())
        weight = 1 / self._rows[self.task_of(row)]
        return {name: weight for name in names if name.partition(",")[0] in self._unweighted}

    def warnings(self) -> list[str]:
        return self.tasks.workspace.executor.warnings()

    def close(self) -> None:
        self._open.close()

    def _failure(self, doing: str, error: BaseException) -> Refusal:
        return "error", f"{doing} failed: {loading.describe(error, self.tasks.workspace)}"


def _stored_record(digest: str) -> HarnessRecord:
    data = user_code.attachment(record_file(digest))
    if data is None or (record := HarnessRecord.model_validate_json(data)).digest != digest:
        raise InvalidInputError(
            "lmEval: tasks are run only by the launch that named them, from an intact record in its plan's "
            "folder; run the manifest again to continue the experiment"
        )
    return record


def _responses(
    row: PlannedRow, replies: Sequence[Reply | None], think_end: str | None
) -> list[tuple[str, list[Any]]]:
    """For each of the harness's requests: its kind, and its responses in the harness's form."""
    left, found = iter(replies), []
    for request in row.inputs["requests"]:
        own, repeats = list(islice(left, request["keys"])), request.get("repeats", 1)
        scored = [reply for reply in own if isinstance(reply, Likelihood)]
        responses: list[Any] = [reply.text for reply in own if isinstance(reply, Generated)]
        if request["type"] == "loglikelihood":
            responses = [(scored[0].log_likelihood, scored[0].greedy)] * repeats
        elif request["type"] == "loglikelihood_rolling":
            responses = [sum(window.log_likelihood for window in scored)] * repeats
        elif think_end:
            stops = definitions.decoding_of(request["argument"]).stop
            responses = [_after_thinking(text, think_end, stops) for text in responses]
        found.append((request["type"], responses))
    return found


def _after_thinking(text: str, end: str, stops: Sequence[str]) -> str:
    """As in the harness, a reply whose thinking never ended is graded whole."""
    text = text.rpartition(end)[2].lstrip()
    for stop in stops:
        text = text.partition(stop)[0]
    return text


def _extracted(output_type: str, filtered: list[Any], row: PlannedRow) -> str:
    """For people to read: the likeliest choice's index, or what the filter left of the reply."""
    if output_type == "multiple_choice" and all(isinstance(one, list) and one for one in filtered):
        values = [number(one[0]) or 0 for one in filtered[: len(row.choices)]]
        return str(values.index(max(values))) if values else ""
    return str(filtered[0]) if len(filtered) == 1 else str(filtered)
