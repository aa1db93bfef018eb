"""With no cluster, the ConfigMaps that datasets name are other documents in the manifest's file."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evalfleet.control.manifest import read_resources
from evalfleet_api.config_maps import FOLDER, KEY_PATTERN
from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.text import listing, quote

# By `<name>/<key>`.
Files = Mapping[str, bytes]
_Document = Mapping[str, Any]


def read_files(manifest: Path, spec: EvalRunSpec) -> Files:
    named = [
        dataset
        for dataset in spec.datasets
        if dataset.config_map or (dataset.code and dataset.code.config_map)
    ]
    documents = read_resources(manifest, "ConfigMap") if named else []
    files = {}
    for dataset in named:
        try:
            for name, key in _keys_of(dataset, documents):
                files[f"{name}/{key}"] = _content(_find(documents, name), key)
        except InvalidInputError as error:
            raise InvalidInputError(f"{manifest}: dataset {dataset.name}: configMap: {error}") from None
    return files


def write_files(files: Files, scratch: Path) -> None:
    """Where the tasks look whose attempts have their folders in `scratch`."""
    for name, content in files.items():
        path = scratch / FOLDER / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _keys_of(dataset: Dataset, documents: Sequence[_Document]) -> Iterator[tuple[str, str]]:
    """The ConfigMap and the key of its rows, and those of its Python file."""
    rows, code = dataset.config_map, dataset.code_reference
    if rows:
        yield rows.name, rows.key
    if code and dataset.code and dataset.code.config_map:
        yield dataset.code.config_map, code.file
    elif code and rows and code.file in _entries(_find(documents, rows.name)):
        yield rows.name, code.file


def _find(documents: Sequence[_Document], name: str) -> _Document:
    found = [document for document in documents if _part(document, "metadata").get("name") == name]
    if not found:
        raise InvalidInputError(
            f"this file has no ConfigMap named {name}, and `evalfleet run` asks no cluster; "
            "add it after a line ---, or name a file in path"
        )
    if len(found) > 1:
        raise InvalidInputError(f"this file has {len(found)} ConfigMaps named {name}; keep one")
    return found[0]


def _content(config_map: _Document, key: str) -> bytes:
    what = f"key {quote(key)} of the ConfigMap {config_map['metadata']['name']}"
    entries, is_text = _entries(config_map), key in _part(config_map, "data")
    if key not in entries:
        raise InvalidInputError(f"there is no {what}; use one of {listing(map(str, entries))}")
    if not re.fullmatch(KEY_PATTERN, key):
        raise InvalidInputError(f"the {what} is no file name; use letters, digits and . _ -")
    if is_text and key in _part(config_map, "binaryData"):
        raise InvalidInputError(f"the {what} is in both data and binaryData; keep one")
    if not isinstance(value := entries[key], str):
        raise InvalidInputError(f"the {what} is not text; write the file's lines under `{key}: |`")
    if is_text:
        return value.encode(errors="surrogatepass")
    try:
        return base64.b64decode("".join(value.split()), validate=True)
    except ValueError:
        raise InvalidInputError(f"the {what} is not base64; encode it, or move it to data") from None


def _entries(config_map: _Document) -> dict[Any, Any]:
    return _part(config_map, "data") | _part(config_map, "binaryData")


def _part(document: _Document, field: str) -> dict[Any, Any]:
    part = document.get(field)
    return part if isinstance(part, dict) else {}
