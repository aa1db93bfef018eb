"""The reference page of the metrics."""

from evalfleet.control.monitoring.catalog import RUN_LABELS, SECTIONS, Definition

_HEAD = """\
<!-- Generated from operator/evalfleet/control/monitoring/catalog.py by `make generate`. Do not edit. -->
# The metrics, name by name

[Metrics](../metrics.md) says how to scrape them. The operator and `evalfleet run` serve the first three
groups, and a bridge the last two. Each run's have the labels `namespace` and `run` besides. On Linux there
are also the usual `process_*` metrics.
"""
_COLUMNS = "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"


def metric_files() -> dict[str, str]:
    sections = (
        f"## {title}\n\n{_COLUMNS}{''.join(map(_row, metrics))}" for title, metrics in SECTIONS.items()
    )
    return {"docs/reference/metrics.md": "\n".join([_HEAD, *sections])}


def _row(metric: Definition) -> str:
    labels = "; ".join(
        f"`{label}`: {', '.join(values)}" if values else f"`{label}`"
        for label, values in metric.labels.items()
        if label not in RUN_LABELS
    )
    return f"| `{metric.name}` | {metric.kind} | {labels} | {metric.help} |\n"
