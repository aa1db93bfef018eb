"""What only a bridge knows. Its runs' series come from the operator, with all the others."""

from collections import Counter as Multiset
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from prometheus_client import Counter, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from evalfleet.controllers.queue import WorkQueue
from evalfleet.metrics.process import process_registry
from evalfleet.runners.outside.job import OutsideJob
from evalfleet.schedulers.tools import CallResult
from evalfleet_api.evaltask import EvalTask, TaskPhase
from evalfleet_api.stages import RunnerType

_BUCKETS = (0.05, 0.25, 1, 5, 15, 60)


class BridgeMetrics(Collector):
    def __init__(
        self,
        queue: WorkQueue,
        tasks: Callable[[], Iterable[EvalTask]],
        jobs: Callable[[], Iterable[OutsideJob]],
    ) -> None:
        self.registry, queue.on_pass = process_registry(queue, "bridge")
        self._tasks = tasks
        self._jobs = jobs
        self._calls = Counter(
            "evalfleet_bridge_commands_total",
            "Commands sent to schedulers.",
            ["runner", "command", "result"],
            registry=self.registry,
        )
        self._seconds = Histogram(
            "evalfleet_bridge_command_duration_seconds",
            "How long they took.",
            ["runner"],
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self.registry.register(self)

    def called(self, runner: RunnerType, command: str, seconds: float, result: CallResult) -> None:
        self._calls.labels(runner, command, result).inc()
        self._seconds.labels(runner).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        tasks = GaugeMetricFamily("evalfleet_bridge_tasks", "The bridge's tasks.", labels=["phase"])
        phases = Multiset(task.status.phase for task in self._tasks())
        for phase in get_args(TaskPhase):
            tasks.add_metric([phase], phases[phase])
        jobs = GaugeMetricFamily("evalfleet_bridge_jobs", "Jobs that have not ended.", labels=["runner"])
        kinds = Multiset(job.record.type for job in self._jobs() if not job.record.closed)
        for kind in get_args(RunnerType)[1:]:
            jobs.add_metric([kind], kinds[kind])
        yield from (tasks, jobs)
