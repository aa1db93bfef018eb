"""The metrics that every process with controllers has."""

from collections.abc import Callable
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)

from evalfleet.controllers.queue import PassResult, WorkQueue
from evalfleet.resources.base import RunKey
from evalfleet_api import __version__

_PASS_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)

OnPass = Callable[[RunKey, float, PassResult], None]


def process_registry(queue: WorkQueue, component: str) -> tuple[CollectorRegistry, OnPass]:
    """Also gives what the queue should call after each pass."""
    # In the text format they would be a second series beside each counter, all with the same time.
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    passes = Counter("evalfleet_controller_passes_total", "Passes over a run.", ["result"], registry=registry)
    pass_seconds = Histogram(
        "evalfleet_controller_pass_duration_seconds",
        "How long passes took.",
        buckets=_PASS_BUCKETS,
        registry=registry,
    )
    depth = Gauge("evalfleet_controller_queue_depth", "Runs that wait for a pass.", registry=registry)
    depth.set_function(lambda: queue.depth)
    build = Info("evalfleet_build", "The release, and what the process is.", registry=registry)
    build.info({"version": __version__, "component": component})
    ProcessCollector(registry=registry)
    for known in get_args(PassResult):
        passes.labels(known)

    def count_pass(key: RunKey, seconds: float, result: PassResult) -> None:
        passes.labels(result).inc()
        pass_seconds.observe(seconds)

    return registry, count_pass
