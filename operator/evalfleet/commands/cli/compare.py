"""`evalfleet compare`."""

import argparse
import json

from evalfleet.commands.cli import Exit
from evalfleet.commands.compare import report
from evalfleet.commands.compare.origins import Origins
from evalfleet.commands.compare.pairing import Comparison, compare
from evalfleet.commands.compare.reading import read_both
from evalfleet.commands.compare.rows import Results
from evalfleet.commands.compare.sides import choose, find_side
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.groups import split_name
from evalfleet_api.text import listing, printable

_MAX_CAUSES = 5


def main(arguments: argparse.Namespace) -> Exit:
    a = find_side(arguments.a)
    if arguments.b is None and not (arguments.model_a and arguments.model_b):
        raise InvalidInputError(f"name B, or with --model-a and --model-b two of {listing(a.files)}")
    b = find_side(arguments.b) if arguments.b else a
    dataset, subset = split_name(arguments.dataset) if arguments.dataset else (None, None)
    chosen, notes = choose(a, b, arguments.model_a, arguments.model_b, dataset)
    comparisons, causes = [], []
    origins = Origins()
    for first, second in chosen:
        here, there, on_grading = read_both(first, second, origins)
        comparison, cause = _compare(here, there, subset, arguments)
        comparisons.append(comparison)
        notes += [*on_grading, *report.doubts(comparison)]
        if cause:
            causes.append(f"{report.title(comparison)}: {cause}")
    if len(causes) == len(comparisons):
        raise InvalidInputError("\n".join(["nothing can be paired", *causes[:_MAX_CAUSES]]))
    notes += [f"Not compared: {cause}." for cause in causes]
    if arguments.output == "json":
        document = {"formatVersion": 1, "a": a.path, "b": b.path, "notes": notes}
        print(json.dumps(document | {"comparisons": list(map(report.as_document, comparisons))}, indent=2))
    else:
        text = report.as_text(comparisons, notes, all_flips=arguments.all_flips)
        print(printable(f"A: {a.path}\nB: {b.path}\n\n{text}"))
    return Exit.COMPLETE


def _compare(
    a: Results, b: Results, subset: str | None, arguments: argparse.Namespace
) -> tuple[Comparison, str | None]:
    """Also returns the cause and the remedy if the comparison has no numbers."""
    shared = [metric for metric in a.metrics if metric in b.metrics]
    metrics = [metric for metric in shared if arguments.metric in (None, metric)]
    comparison = compare(a, b, metrics, subset, any_prompt=arguments.any_prompt)
    if comparison.metrics:
        return comparison, None
    if not metrics:
        remedy = f"set --metric to one of {listing(shared)}" if shared else "grade both with one scorer"
        return comparison, f"A has the metrics {listing(a.metrics)}, and B {listing(b.metrics)}; {remedy}"
    if comparison.paired:
        return comparison, "the rows that pair have no weight; use another metric"
    if causes := report.left_out(comparison):
        failed = comparison.unpaired.errors_a or comparison.unpaired.errors_b
        remedy = "continue the experiment with --reuse" if failed else "compare runs of the same questions"
        return comparison, f"{', '.join(causes)}; {remedy}"
    subsets = dict.fromkeys(row.subset for row in a.rows if row.subset is not None)
    return comparison, f"there is no such subset; A has {listing(subsets)}"
