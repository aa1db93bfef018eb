"""`evalfleet benchmarks`."""

import argparse
import json
import re
import sys
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import yaml
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evalfleet.commands import say
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.summary import format_table
from evalfleet_api.text import printable, quote
from evalfleet_task.benchmarks import catalog
from evalfleet_task.benchmarks.catalog import Benchmark
from evalfleet_task.harness.index import own_index

# In a pipe no cell is wrapped, so that grep finds a whole row.
_PIPE_WIDTH = 1000


def main(arguments: argparse.Namespace) -> None:
    as_json = arguments.output == "json"
    if arguments.search:
        _search(arguments.name or "", as_json=as_json)
    elif arguments.name is not None:
        _show(arguments.name, as_json=as_json)
    elif as_json:
        print(_json([_entry(name, benchmark) for name, benchmark in catalog.installed().items()]))
    else:
        _print_table(catalog.installed())
        say("`evalfleet benchmarks WORD` also searches the tasks of lm-evaluation-harness.")


def _show(name: str, *, as_json: bool) -> None:
    try:
        definition = catalog.find(name).dump()
    except catalog.UnknownBenchmarkError as error:
        _search(name, as_json=as_json, otherwise=str(error))
        return
    print(_json(definition) if as_json else _yaml(definition))
    if not as_json:
        say(f"`evalfleet benchmarks --search {name}` lists the harness's tasks of that name too.")


def _search(word: str, *, as_json: bool, otherwise: str | None = None) -> None:
    """Finds the names that hold the word, or that fit it as a pattern. The shortest come first."""
    pattern = word.lower() if re.search(r"[*?\[]", word) else f"*{word.lower()}*"
    found: list[dict[str, Any]] = [
        {"name": name, "kind": "benchmark", "dataset": {"benchmark": name}}
        for name, benchmark in catalog.installed().items()
        if any(fnmatchcase(one.lower(), pattern) for one in (name, *benchmark.also_called))
    ]
    try:
        entries = own_index().entries
    except InvalidInputError as error:
        entries = {}
        say(f"The harness's tasks were not searched, as {error}")
    for name in sorted(entries, key=lambda name: (len(name), name)):
        if fnmatchcase(name.lower(), pattern):
            kind = entries[name].kind.removeprefix("PY_").lower()
            found.append({"name": name, "kind": kind, "dataset": {"lmEval": {"task": name}}})
    if not found:
        raise InvalidInputError(otherwise or f"no name holds {quote(word)}; try a shorter word")
    if as_json:
        print(_json(found))
        return
    # rich would take many seconds to lay out thousands of rows.
    rows = [[one["name"], one["kind"], _flow(one["dataset"])] for one in found]
    print(format_table([["NAME", "KIND", "IN A MANIFEST'S DATASETS"], *rows]))


def _flow(dataset: object) -> str:
    return yaml.safe_dump(dataset, default_flow_style=True, allow_unicode=True, width=_PIPE_WIDTH).strip()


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
