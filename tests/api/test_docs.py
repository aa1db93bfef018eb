"""Every piece of YAML in the manual is valid where it belongs, and every link leads somewhere."""

import re

import pytest
import yaml
from pydantic import create_model

from evalfleet.bridge.config import BridgeConfig
from evalfleet.manifest import read_manifest, read_settings
from evalfleet.policy import Policy
from evalfleet.schedulers.site import Offer
from evalfleet_api.datasets import Dataset
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.models import Model
from evalfleet_api.schedulers import SlurmSettings
from evalfleet_api.schema import Settings
from evalfleet_api.validation import parse
from evalfleet_task.benchmarks.catalog import Benchmark
from support.shared import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
BLOCKS = [
    pytest.param(block, id=f"{page.name}-{number}")
    for page in PAGES
    for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL), 1)
]
PLACES = (EvalRunSpec, Dataset, Model, BridgeConfig, Offer[SlurmSettings], Benchmark, Policy)
CHART_VALUES = yaml.safe_load((REPOSITORY / "charts/evalfleet/values.yaml").read_text())


def part_of(kind, names):
    """A model of just these fields, or None if the kind lacks one."""
    fields = {field.alias: (name, field) for name, field in kind.model_fields.items()}
    if not fields.keys() >= set(names):
        return None
    chosen = {name: (field.annotation, field) for name, field in map(fields.get, names)}
    return create_model("Part", __base__=Settings, **chosen)


@pytest.mark.parametrize("block", BLOCKS)
def test_a_piece_of_yaml_is_valid(block, tmp_path):
    file, document = tmp_path / "block.yaml", yaml.safe_load(block)
    if isinstance(document, list):
        document = {"models" if {"openAI", "huggingFace"} & document[0].keys() else "datasets": document}
        block = yaml.safe_dump(document)
    file.write_text(block)
    if document.get("kind") == "EvalRun":
        assert read_manifest(file)
    elif document.get("kind") == "ConfigMap":
        assert all(isinstance(text, str) for text in document["data"].values())
    elif document.keys() <= CHART_VALUES.keys():
        for name, value in document.items():
            assert not isinstance(value, dict) or value.keys() <= CHART_VALUES[name].keys()
        parse(Policy, {name: value for name, value in document.items() if name.startswith("run")})
    else:
        names = list(document.get("spec", document))
        part = next(filter(None, (part_of(kind, names) for kind in PLACES)), None)
        assert part, f"no file has the fields {names}"
        read_settings(file, part, lambda fields: fields.get("spec", fields))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_its_heading(page):
    def anchors(file):
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]

    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
