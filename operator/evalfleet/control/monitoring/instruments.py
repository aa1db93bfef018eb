"""The Prometheus client's objects for the catalog's metrics."""

from collections.abc import Iterable
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from evalfleet.control.monitoring.catalog import Definition, Quantity, Tally

Family = CounterMetricFamily | GaugeMetricFamily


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
    return [
        ((*owner, value) if quantity.label else owner, tally.get((quantity, value), 0))
        for value in quantity.values
    ]
