"""The inputs of `evalfleet run`: a manifest, an OpenCompass configuration, or --models and --datasets."""

import argparse
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalfleet.commands import say
from evalfleet.commands.run.config_maps import Files, read_files
from evalfleet.control.manifest import read_manifest
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.validation import parse


@dataclass(frozen=True)
class Source:
    # The name of the source in error messages.
    label: str
    name: str
    spec: EvalRunSpec
    # The folder at which relative paths start.
    root: Path = field(default_factory=Path.cwd)
    files: Files = field(default_factory=dict)


def read_source(arguments: argparse.Namespace, *, has_gpus: bool) -> Source:
    file, models, datasets = arguments.file, arguments.models, arguments.datasets
    if file is None and not models and arguments.reuse and Path(arguments.reuse).is_file():
        raise InvalidInputError(
            f"--reuse took {arguments.reuse} for an experiment's name; put the file first"
        )
    if (file is None) != bool(models) or bool(models) != bool(datasets):
        raise InvalidInputError("give either a FILE, or both --models and --datasets")
    if file is None:
        return _of_names(models, datasets, has_gpus)
    if file.suffix.lower() == ".py":
        return _of_opencompass(file)
    name, spec = read_manifest(file)
    root = Path(os.path.abspath(file)).parent  # noqa: PTH100 - resolve() would follow a link
    return Source(str(file), name, spec, root, read_files(file, spec))


def _of_opencompass(file: Path) -> Source:
    from evalfleet.commands.opencompass.converting import convert

    converted = convert(file)
    for note in converted.notes:
        say(f"Note: {note}")
    # Tasks inherit the keys from the environment. The stored manifest has only the variables' names.
    os.environ.update({name: key.replace("\0", "") for name, key in converted.keys.items()})
    return Source(str(file), converted.name, converted.spec)


def _of_names(models: list[str], datasets: list[str], has_gpus: bool) -> Source:
    from evalfleet.commands.opencompass.converting import named_apart
    from evalfleet.commands.opencompass.datasets import built_in_for
    from evalfleet.commands.opencompass.models import as_name
    from evalfleet_task.benchmarks import catalog

    ours = {name for first, item in catalog.installed().items() for name in (first, *item.also_called)}

    def model(path: str) -> dict[str, Any]:
        name = as_name(Path(os.path.abspath(path)).name)  # noqa: PTH100
        return {"name": name, "huggingFace": {"path": path}, "gpus": int(has_gpus)}

    def dataset(word: str) -> dict[str, Any]:
        # A path is recognised by a slash or a dot, since a folder may have the same name as a benchmark.
        if "/" in word or "." in word:
            return {"name": as_name(Path(word).name.partition(".")[0]), "path": word}
        if match := None if word in ours else built_in_for(word):
            say(f"Note: {word}: {'; '.join(match.remarks)}")
        return match.dataset if match else {"benchmark": word}

    fields = {
        "models": named_apart(list(map(model, dict.fromkeys(models)))),
        "datasets": named_apart(list(map(dataset, dict.fromkeys(datasets)))),
    }
    return Source("--models and --datasets", "default", parse(EvalRunSpec, fields))
