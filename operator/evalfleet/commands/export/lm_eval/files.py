"""Writes the harness's files in its layout: `<path>/<model>/results_<date>.json`, with the samples beside."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from evalfleet.commands.export.lm_eval.entries import Entry, entries_of
from evalfleet.commands.export.lm_eval.results import Invocation, implied_invocation, results_document
from evalfleet.commands.export.lm_eval.samples import samples_of, text_hash
from evalfleet.commands.export.reading import Launch
from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_store.experiment import Pair
from evalfleet_store.storage import FileStorage, write_bytes

# With its prefix and date, a name must fit the 255 bytes of a file's.
_NAME_BYTES = 200


@dataclass
class Written:
    document: dict[str, Any] = field(default_factory=dict)
    results_file: Path | None = None
    # Why some samples are not there.
    problems: list[str] = field(default_factory=list)


def export(launch: Launch, path: Path) -> tuple[list[Path], list[str]]:
    """Writes every model's files. Returns the results files, and why any samples are missing."""
    models = launch.spec.models
    if path.suffix == ".json" and len(models) > 1:
        raise InvalidInputError(f"-o: the experiment has {len(models)} models, so name a folder")
    invocations = {model.name: implied_invocation(launch, model) for model in models}
    folders = Counter(_folder(one.model_name).casefold() for one in invocations.values())
    if len(folders) < len(models):
        # Two models have the same weights or the same name at their endpoints.
        invocations = {name: replace(one, model_name=name) for name, one in invocations.items()}
    written = [write_model(launch, name, one, path, launch.ended) for name, one in invocations.items()]
    return [one.results_file for one in written if one.results_file], [
        why for one in written for why in one.problems
    ]


def write_model(
    launch: Launch,
    model: str,
    invocation: Invocation,
    path: Path | None,
    time: datetime,
    *,
    samples: bool = True,
) -> Written:
    """Without a path, only the document is made. The results come last, so that their samples are whole."""
    entries, folder, written = entries_of(launch, model), _folder(invocation.model_name), Written()
    if path is None:
        return Written(results_document(launch, entries, invocation, folder, {}))
    date = f"{time.astimezone():%Y-%m-%dT%H-%M-%S.%f}"
    directory, stem = (path.parent, path.stem) if path.suffix == ".json" else (path / folder, "results")
    storage, hashes = FileStorage(directory), dict[str, str]()
    tasks = [entry for entry in entries if samples and entry.config is not None]
    for dataset, own in groupby(tasks, lambda task: task.dataset):
        try:
            hashes |= _write_samples(launch, Pair(model, dataset), list(own), storage, date)
        except PermanentError as error:
            written.problems.append(str(error))
    written.document = results_document(launch, entries, invocation, folder, hashes)
    written.results_file = directory / f"{stem}_{date}.json"
    write_bytes(storage, written.results_file.name, _encoded(written.document, indent=2))
    return written


def _write_samples(
    launch: Launch, pair: Pair, tasks: Sequence[Entry], storage: FileStorage, date: str
) -> dict[str, str]:
    """Returns each task's hash."""
    rows, hashes = defaultdict(list), {}
    for row in launch.rows(pair) or ():
        rows[row.subset].append(row)
    for task in tasks if rows else ():
        parts = []
        with storage.writer(f"samples_{_file_name(task.name)}_{date}.jsonl") as file:
            for sample in samples_of(task, rows[task.subset]):
                parts += [sample["doc_hash"], sample["prompt_hash"], sample["target_hash"]]
                file.write(_encoded(sample))
        hashes[task.name] = text_hash("".join(parts))
    return hashes


def _folder(model_name: str) -> str:
    """The harness's own rule, except that a model named `..` stays inside the folder."""
    return _file_name(re.sub(r'["<>:/|\\?*\[\]]+|^\.\.$', "__", model_name))


def _file_name(name: str) -> str:
    """A name that a file cannot have is changed, and gets a hash to keep it apart from others."""
    data = re.sub(r"[/\x00-\x1f]", "_", name).encode(errors="replace")
    if len(data) <= _NAME_BYTES and data.decode() == name:
        return name
    return f"{data[: _NAME_BYTES - 9].decode(errors='ignore')}-{text_hash(name)[:8]}"


def _encoded(document: object, indent: int | None = None) -> bytes:
    # Half of a surrogate pair, which an endpoint can send, becomes JSON's own escape.
    return f"{json.dumps(document, indent=indent, ensure_ascii=False)}\n".encode(errors="backslashreplace")
