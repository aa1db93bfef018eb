"""The metrics that every process with controllers has."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from evalfleet.control.controllers.queue import PassResult, WorkQueue
from evalfleet.control.monitoring import catalog, instruments
from evalfleet.control.resources.base import RunKey
from evalfleet_api import __version__

OnPass = Callable[[RunKey, float, PassResult], None]


def process_registry(queue: WorkQueue, component: str) -> tuple[CollectorRegistry, OnPass]:
    """Returns the registry, and the callback that the queue must call after each pass."""
    # In the text format, `_created` would add a series to each counter, all with the same time.
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    passes = instruments.counter(catalog.PASSES, registry)
    instruments.start_at_zero(passes, catalog.PASSES)
    pass_seconds = instruments.histogram(catalog.PASS_SECONDS, registry)
    instruments.gauge(catalog.QUEUE_DEPTH, registry).set_function(lambda: queue.depth)
    instruments.gauge(catalog.BUILD, registry).labels(__version__, component).set(1)
    ProcessCollector(registry=registry)

    def count_pass(key: RunKey, seconds: float, result: PassResult) -> None:
        passes.labels(result).inc()
        pass_seconds.observe(seconds)

    return registry, count_pass
