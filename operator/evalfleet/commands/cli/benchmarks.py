"""`evalfleet benchmarks`."""

import argparse
import json
import sys
from collections.abc import Mapping
from typing import Any

import yaml
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evalfleet_api.text import printable
from evalfleet_task.benchmarks import catalog
from evalfleet_task.benchmarks.catalog import Benchmark

# In a pipe no cell is wrapped, so that grep finds a whole row.
_PIPE_WIDTH = 1000


def main(arguments: argparse.Namespace) -> None:
    as_json = arguments.output == "json"
    if arguments.name is not None:
        definition = catalog.find(arguments.name).dump()
        print(_json(definition) if as_json else _yaml(definition))
    elif as_json:
        print(_json([_entry(name, benchmark) for name, benchmark in catalog.installed().items()]))
    else:
        _print_table(catalog.installed())


def _entry(name: str, benchmark: Benchmark) -> dict[str, Any]:
    about = {
        field: value for field, value in benchmark.dump().items() if field not in ("dataset", "generative")
    }
    return {
        "name": name,
        **about,
        "source": _source(benchmark),
        "hasGenerativeForm": bool(benchmark.generative),
    }


def _source(benchmark: Benchmark) -> str | None:
    """None if the benchmark has no rows of its own, and so needs a `path`."""
    source: str | None = benchmark.dataset.get("hub", {}).get("id") or benchmark.dataset.get("path")
    return source


def _print_table(benchmarks: Mapping[str, Benchmark]) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column("NAME", no_wrap=True)
    for heading in ("PROTOCOL", "SOURCE", "LICENCE"):
        table.add_column(heading, overflow="fold")
    for name, benchmark in benchmarks.items():
        cells = (name, benchmark.protocol, _source(benchmark) or "-", benchmark.licence)
        table.add_row(*(Text(printable(cell)) for cell in cells))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _json(document: object) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False)


class _Dumper(yaml.SafeDumper):
    """Prints a multi-line template as a literal block."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(
            tag, value, "|" if "\n" in value.strip() else '"' if "\n" in value else style
        )


def _yaml(definition: Mapping[str, Any]) -> str:
    shown = {field: value for field, value in definition.items() if value}
    return yaml.dump(shown, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100).rstrip()
