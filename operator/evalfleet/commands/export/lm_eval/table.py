"""The Markdown tables that the harness prints, made from the content of its results file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from evalfleet.commands.export.lm_eval.results import NO_ERROR
from evalfleet_api.tables import cell_text

_HEADINGS = ("Version", "Filter", "n-shot", "Metric", "", "Value", "", "Stderr")
_ARROWS = {True: "↑", False: "↓"}
_NUMBER_COLUMNS = (1, 3, 6, 8)


def tables(document: Mapping[str, Any]) -> str:
    parts = [("Tasks", "results"), ("Groups", "groups")]
    return "\n\n".join(
        _markdown([title, *_HEADINGS], list(_rows(document, document[key])))
        for title, key in parts
        if key in document
    )


def _rows(document: Mapping[str, Any], results: Mapping[str, Any]) -> Iterator[list[str]]:
    for name, depth in _in_order(document["group_subtasks"], list(document["results"])):
        result = results.get(name, {})
        labels = [f"{' ' * depth}{'- ' * bool(depth)}{result.get('alias')}", str(document["versions"][name])]
        for key in sorted(key for key in result if "," in key and "_stderr," not in key):
            metric, _, pipeline = key.partition(",")
            value, error = result[key], result[f"{metric}_stderr,{pipeline}"]
            yield [
                *labels,
                pipeline,
                str(document["n-shot"].get(name, "")),
                metric,
                _ARROWS.get(document["higher_is_better"].get(name, {}).get(metric), ""),
                "withheld" if value is None else f"{value:.4f}",
                "±",
                error if error == NO_ERROR else f"{error:.4f}",
            ]
            labels = ["", ""]


def _in_order(groups: Mapping[str, Sequence[str]], names: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Each group comes before its members, and the tasks of no group come last."""

    def below(name: str, depth: int) -> Iterator[tuple[str, int]]:
        yield name, depth
        for child in sorted(groups.get(name, ())):
            yield from below(child, depth + 1)

    members = {child for children in groups.values() for child in children}
    for name in sorted(set(names) - members, key=lambda name: (name not in groups, name)):
        yield from below(name, 0)


def _markdown(headings: list[str], rows: list[list[str]]) -> str:
    rows = [[cell_text(cell).replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(3, *map(cell_len, column)) for column in zip(headings, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = []
        for place, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            gap = " " * (width - cell_len(cell))
            padded.append(gap + cell if place in _NUMBER_COLUMNS else cell + gap)
        return f"|{'|'.join(padded)}|"

    rule = [
        "-" * (width - 1) + (":" if place in _NUMBER_COLUMNS else "-") for place, width in enumerate(widths)
    ]
    return "\n".join(map(line, [headings, rule, *rows]))
