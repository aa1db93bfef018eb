"""With no cluster, the ConfigMaps that datasets name are other documents in the manifest's file."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evalfleet.control.manifest import read_resources
from evalfleet_api.config_maps import FOLDER
from evalfleet_api.datasets import ConfigMapFile
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.text import listing, quote

# By `<name>/<key>`.
Files = Mapping[str, bytes]


def read_files(manifest: Path, spec: EvalRunSpec) -> Files:
    named = {dataset.name: dataset.config_map for dataset in spec.datasets if dataset.config_map}
    documents = read_resources(manifest, "ConfigMap") if named else []
    files = {}
    for dataset, file in named.items():
        try:
            files[f"{file.name}/{file.key}"] = _content(documents, file)
        except InvalidInputError as error:
            raise InvalidInputError(f"{manifest}: dataset {dataset}: configMap: {error}") from None
    return files


def write_files(files: Files, scratch: Path) -> None:
    """Where the tasks look whose attempts have their folders in `scratch`."""
    for name, content in files.items():
        path = scratch / FOLDER / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _content(documents: Sequence[Mapping[str, Any]], file: ConfigMapFile) -> bytes:
    found = [document for document in documents if _part(document, "metadata").get("name") == file.name]
    if not found:
        raise InvalidInputError(
            f"this file has no ConfigMap named {file.name}, and `evalfleet run` asks no cluster; "
            "add it after a line ---, or name a file in path"
        )
    if len(found) > 1:
        raise InvalidInputError(f"this file has {len(found)} ConfigMaps named {file.name}; keep one")
    text, binary = _part(found[0], "data"), _part(found[0], "binaryData")
    key = f"key {quote(file.key)} of the ConfigMap {file.name}"
    if file.key in text and file.key in binary:
        raise InvalidInputError(f"the {key} is in both data and binaryData; keep one")
    if file.key not in text | binary:
        raise InvalidInputError(f"there is no {key}; use one of {listing(map(str, text | binary))}")
    value = (text | binary)[file.key]
    if not isinstance(value, str):
        raise InvalidInputError(f"the {key} is not text; write the file's lines under `{file.key}: |`")
    if file.key in text:
        return value.encode(errors="surrogatepass")
    try:
        return base64.b64decode("".join(value.split()), validate=True)
    except ValueError:
        raise InvalidInputError(f"the {key} is not base64; encode it, or move it to data") from None


def _part(document: Mapping[str, Any], field: str) -> dict[Any, Any]:
    part = document.get(field)
    return part if isinstance(part, dict) else {}
