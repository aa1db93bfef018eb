"""All that users can name in a manifest, a command, a chart, a query or a program, one thing to a line."""

import inspect
import json
import re
import tomllib
from dataclasses import fields, is_dataclass
from importlib import import_module

import yaml

from evalfleet.commands.generate.reference import arguments_of, commands
from evalfleet.commands.generate.structural import structural_schema
from evalfleet.control.bridge.config import BridgeConfig
from evalfleet.control.monitoring.catalog import SECTIONS
from evalfleet_api.evalrun import EvalRunSpec, EvalRunStatus
from evalfleet_api.evaltask import EvalTaskSpec, EvalTaskStatus
from evalfleet_task.benchmarks.catalog import Benchmark, installed
from evalfleet_task.reporting.collector import StateCollector
from support.documented import PAGES
from support.shared import REPOSITORY

PUBLIC_MODULES = ("evalfleet", "evalfleet_task.models", "evalfleet_task.scorers", "evalfleet_task.tasks")
SCHEMAS = {
    "EvalRun.spec": EvalRunSpec,
    "EvalRun.status": EvalRunStatus,
    "EvalTask.spec": EvalTaskSpec,
    "EvalTask.status": EvalTaskStatus,
}
FILES = {"bridge": BridgeConfig, "benchmark": Benchmark}


def surface():
    lines = [*resource_fields(), *file_fields(), *flags(), *chart_values(), *metrics(), *python_names()]
    lines += [f"benchmark {name}" for one, item in installed().items() for name in (one, *item.also_called)]
    scripts = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["scripts"]
    return sorted({*lines, *(f"program {name}" for name in scripts)})


def promised(lines, manual=None):
    """Leaves out the Python members and parameters that the manual's code never names."""
    manual = manual or "\n".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))))
    return [
        line
        for line in lines
        if not line.startswith("python ") or named.issuperset(re.findall(r"[A-Za-z_]\w*", line)[1:])
    ]


def resource_fields():
    def below(path, schema):
        schema = schema.get("items", schema)
        yield from (f"choice {path} {value}" for value in schema.get("enum", ()))
        for name, field in schema.get("properties", {}).items():
            default = f" = {json.dumps(field['default'])}" if "default" in field else ""
            yield f"field {path}.{name} {field.get('type', 'any')}{default}"
            if name in schema.get("required", ()):
                yield f"required {path}.{name}"
            yield from below(f"{path}.{name}", field)

    for path, model in SCHEMAS.items():
        yield from below(path, structural_schema(model))


def file_fields():
    for file, model in FILES.items():
        schema = model.model_json_schema()
        yield from (f"file {file}.{name}" for name in schema["properties"])
        inner = (part.get("properties", ()) for part in schema.get("$defs", {}).values())
        yield from (f"file {file}.*.{name}" for names in inner for name in names)


def flags():
    for command in commands():
        for argument in arguments_of(command):
            for name in argument.option_strings or [argument.metavar or argument.dest]:
                yield f"flag {command.prog} {name}"
                yield from (f"flag {command.prog} {name} {value}" for value in argument.choices or ())


def chart_values():
    def below(path, value):
        if isinstance(value, dict) and value:
            for name, inner in value.items():
                yield from below([*path, name], inner)
        else:
            yield f"chart {'.'.join(path)}"

    return below([], yaml.safe_load((REPOSITORY / "charts/evalfleet/values.yaml").read_text()))


def metrics():
    for metric in (metric for section in SECTIONS.values() for metric in section):
        yield f"metric {metric.name} {metric.kind}"
        for label, values in metric.labels.items():
            yield from (f"metric {metric.name} {label}={value}" for value in values or ["*"])


def python_names():
    def described(path, thing):
        yield f"python {path}"
        if inspect.isfunction(thing):
            for place, argument in enumerate(inspect.signature(thing).parameters.values()):
                is_named = argument.kind == argument.KEYWORD_ONLY
                yield f"python {path}({'*' if is_named else place}: {argument.name})"

    yield from described("Task.state_collector.update_task_state", StateCollector.update_task_state)
    for module in map(import_module, PUBLIC_MODULES):
        for name in module.__all__:
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            yield from described(path, thing)
            if is_dataclass(thing):
                yield from (
                    f"python {path}({place}: {item.name})" for place, item in enumerate(fields(thing))
                )
            if name in ("Task", "TextScorer", "Reference"):
                for member, value in inspect.getmembers(thing):
                    if not member.startswith("_"):
                        yield from described(f"{path}.{member}", value)
