"""The bridge's own Prometheus metrics. The operator exports the metrics of the bridge's runs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from evalfleet.control.controllers.queue import WorkQueue
from evalfleet.control.monitoring import catalog, instruments
from evalfleet.control.runners.external.job import ExternalJob
from evalfleet.control.schedulers.commands import CallResult
from evalfleet_api.evaltask import EvalTask, TaskPhase
from evalfleet_api.stages import RunnerType


class BridgeMetrics(Collector):
    def __init__(
        self,
        queue: WorkQueue,
        tasks: Callable[[], Iterable[EvalTask]],
        jobs: Callable[[], Iterable[ExternalJob]],
    ) -> None:
        self.registry, queue.on_pass = instruments.process_registry(queue, "bridge")
        self._tasks = tasks
        self._jobs = jobs
        self._calls = instruments.counter(catalog.COMMANDS, self.registry)
        self._seconds = instruments.histogram(catalog.COMMAND_SECONDS, self.registry)
        self.registry.register(self)

    def called(self, runner: RunnerType, command: str, seconds: float, result: CallResult) -> None:
        self._calls.labels(runner, command, result).inc()
        self._seconds.labels(runner).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        phases = Counter(task.status.phase for task in self._tasks())
        kinds = Counter(job.record.type for job in self._jobs() if not job.record.closed)
        yield instruments.family(catalog.BRIDGE_TASKS, (((one,), phases[one]) for one in get_args(TaskPhase)))
        yield instruments.family(
            catalog.BRIDGE_JOBS, (((one,), kinds[one]) for one in catalog.OUTSIDE_RUNNERS)
        )
