"""The names and labels of the metrics about runs. They are a public contract: add, and never rename."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from evalfleet.resources.base import RunKey
from evalfleet_api.evalrun import RunPhase
from evalfleet_api.evaltask import Ending, TaskPhase

# A task that the plan has, and that is not made until its inputs exist.
PLANNED = "Planned"


@dataclass(frozen=True, eq=False)
class Quantity:
    """It has one series for each value of its label. All are listed, so that each starts at zero."""

    kind: Literal["counter", "gauge"]
    name: str
    help: str
    label: str | None = None
    values: tuple[str, ...] = ("",)


# Amounts, by quantity and label value.
Tally = Mapping[tuple[Quantity, str], float]

RUNS = Quantity("gauge", "runs", "Runs, by phase.", "phase", get_args(RunPhase))
PHASE = Quantity("gauge", "phase", "1 for the run's phase, and 0 for others.", "phase", get_args(RunPhase))
TASKS = Quantity("gauge", "tasks", "Tasks of the current plan.", "phase", (PLANNED, *get_args(TaskPhase)))
STALLED_TASKS = Quantity("gauge", "stalled_tasks", "Running tasks that make no progress.")
GPUS = Quantity("gauge", "gpus", "GPUs that running tasks hold.")
SAMPLES_PLANNED = Quantity("gauge", "samples_planned", "Answers that the run's scores need.")
SAMPLES_DONE = Quantity("gauge", "samples_done", "Answers that are stored, the reused included.")
SAMPLES_REUSED = Quantity("gauge", "samples_reused", "Answers that were there before this launch.")

REQUESTS = Quantity(
    "counter",
    "requests_total",
    "Requests sent to models, by what became of them.",
    "outcome",
    ("answered", "rejected", "error", "resent"),
)
TOKENS = Quantity("counter", "tokens_total", "Tokens of answered requests.", "kind", ("prompt", "output"))
RETRIES = Quantity(
    "counter", "task_retries_total", "Attempts that were followed by another.", "cause", get_args(Ending)
)
STALLS = Quantity("counter", "task_stalls_total", "Times that a task stalled.")
GPU_SECONDS = Quantity("counter", "gpu_seconds_total", "GPUs held, times the seconds that they were held.")
RUNS_FINISHED = Quantity(
    "counter", "runs_finished_total", "Launches of runs that ended.", "phase", ("Succeeded", "Failed")
)

# The fleet's series are not sums of the runs': those are capped, and go when their run is deleted.
_OF_BOTH = (TASKS, STALLED_TASKS, GPUS, REQUESTS, TOKENS, RETRIES, STALLS, GPU_SECONDS)
OF_THE_FLEET = (RUNS, RUNS_FINISHED, *_OF_BOTH)
OF_A_RUN = (PHASE, SAMPLES_PLANNED, SAMPLES_DONE, SAMPLES_REUSED, *_OF_BOTH)
RUN_LABELS = ("namespace", "run")


def fleet_family(quantity: Quantity, tally: Tally) -> Metric:
    return _family(f"evalfleet_{quantity.name}", quantity, (), [((), tally)])


def run_family(quantity: Quantity, tallies: Mapping[RunKey, Tally]) -> Metric:
    return _family(f"evalfleet_run_{quantity.name}", quantity, RUN_LABELS, tallies.items())


def _family(
    name: str, quantity: Quantity, labels: tuple[str, ...], tallies: Iterable[tuple[tuple[str, ...], Tally]]
) -> Metric:
    kind = CounterMetricFamily if quantity.kind == "counter" else GaugeMetricFamily
    family = kind(name, quantity.help, labels=(*labels, quantity.label) if quantity.label else labels)
    for owner, tally in tallies:
        for value in quantity.values:
            family.add_metric((*owner, value) if quantity.label else owner, tally.get((quantity, value), 0))
    return family
