"""The Prometheus client's objects for the catalog's metrics."""

from collections.abc import Callable, Iterable
from itertools import product

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from evalfleet.control.controllers.queue import PassResult, WorkQueue
from evalfleet.control.monitoring import catalog
from evalfleet.control.monitoring.catalog import Definition, Quantity, Tally
from evalfleet.control.resources.base import RunKey
from evalfleet_api import __version__

Family = CounterMetricFamily | GaugeMetricFamily
OnPass = Callable[[RunKey, float, PassResult], None]


def counter(metric: Definition, registry: CollectorRegistry) -> Counter:
    return Counter(metric.name, metric.help, list(metric.labels), registry=registry)


def gauge(metric: Definition, registry: CollectorRegistry) -> Gauge:
    return Gauge(metric.name, metric.help, list(metric.labels), registry=registry)


def histogram(metric: Definition, registry: CollectorRegistry) -> Histogram:
    return Histogram(metric.name, metric.help, list(metric.labels), buckets=metric.buckets, registry=registry)


def start_at_zero(instrument: Counter | Histogram, metric: Definition) -> None:
    """Without a zero sample, `increase` would miss the first event of each series."""
    for values in product(*metric.labels.values()):
        instrument.labels(*values)


def family(metric: Definition, series: Iterable[tuple[tuple[str, ...], float]] = ()) -> Family:
    """A metric whose values are computed at each scrape."""
    kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
    made = kind(metric.name, metric.help, labels=list(metric.labels))
    for labels, value in series:
        made.add_metric(labels, value)
    return made


def series_of(quantity: Quantity, tally: Tally, *owner: str) -> list[tuple[tuple[str, ...], float]]:
    if not quantity.labels:
        return [(owner, tally.get((quantity, ""), 0))]
    (values,) = quantity.labels.values()
    return [((*owner, value), tally.get((quantity, value), 0)) for value in values]


def process_registry(queue: WorkQueue, component: str) -> tuple[CollectorRegistry, OnPass]:
    """A registry with the metrics that every process has, and the callback that counts a pass."""
    # In the text format, `_created` would add a series to each counter, all with the same time.
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    passes = counter(catalog.PASSES, registry)
    start_at_zero(passes, catalog.PASSES)
    pass_seconds = histogram(catalog.PASS_SECONDS, registry)
    gauge(catalog.QUEUE_DEPTH, registry).set_function(lambda: queue.depth)
    gauge(catalog.BUILD, registry).labels(__version__, component).set(1)
    ProcessCollector(registry=registry)

    def count_pass(key: RunKey, seconds: float, result: PassResult) -> None:
        passes.labels(result).inc()
        pass_seconds.observe(seconds)

    return registry, count_pass
