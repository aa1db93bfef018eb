"""The reference page of the manifest."""

import json
from collections.abc import Iterator

from evalfleet.commands.generate.structural import Schema, structural_schema
from evalfleet_api.evalrun import EvalRunSpec, EvalRunStatus

_HEAD = """\
<!-- Generated from operator/evalfleet_api by `make generate`. Do not edit. -->
# The EvalRun, field by field

`kubectl explain evalrun.spec` shows the same. Required fields are in bold.
"""


def field_files() -> dict[str, str]:
    seen: list[tuple[object, str]] = []
    sections = [
        *_sections("spec", structural_schema(EvalRunSpec), seen),
        *_sections("status", structural_schema(EvalRunStatus), seen),
    ]
    return {"docs/reference/manifest.md": "\n".join([_HEAD, *sections])}


def _sections(path: str, schema: Schema, seen: list[tuple[object, str]]) -> Iterator[str]:
    """Yields a table for each kind of object, at the first place where it occurs."""
    rows, below = [], []
    for name, field in schema["properties"].items():
        inner = field.get("items", field)
        kind = _type(field)
        if "properties" in inner:
            place = next((place for known, place in seen if known == inner["properties"]), None)
            if place is None:
                place = f"{path}.{name}"
                seen.append((inner["properties"], place))
                below.append((place, inner))
            kind = f"[{kind}](#{place.replace('.', '').lower()})"
        label = f"**`{name}`**" if name in schema.get("required", ()) else f"`{name}`"
        default = f" Default: `{json.dumps(field['default'])}`." if "default" in field else ""
        rows.append(f"| {label} | {kind} | {field['description'].replace('<', '&lt;')}{default} |\n")
    yield f"## {path}\n\n| Field | Type | Meaning |\n|---|---|---|\n{''.join(rows)}"
    for place, inner in below:
        yield from _sections(place, inner, seen)


def _type(field: Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if field.get("type") == "array":
        return f"list of {_type(field['items'])}"
    return str(field.get("type", "string"))
