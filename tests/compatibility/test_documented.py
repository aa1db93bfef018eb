"""A manifest or a program that follows a release's manual keeps working, unless the changelog says how."""

import json
import re

import yaml

from evalfleet_api import __version__
from support.documented import require_valid
from support.sample import RELEASES
from support.shared import REPOSITORY
from support.surface import promised, surface

# The sample of 0.1.0 also lists Python members and parameters that its manual never described.
UNDESCRIBED = {
    "0.1.0": (
        "scorers.Reference(",
        "Reference.also_right",
        "Reference.origin",
        "Task.init_state_collector",
        ": cfg_path)",
    )
}


def unannounced(lines, changelog):
    """Of these lines of a surface, those whose name no upgrade step shows."""
    steps = " ".join(re.findall(r"^#+ Upgrading\n(.*?)(?=^#|\Z)", changelog, re.DOTALL | re.MULTILINE))
    shown = {word for code in re.findall(r"`([^`]+)`", steps) for word in code.split()}

    def name_of(line):
        kind, *words = line.split()
        name = (
            next((word for word in words if word.startswith("-")), words[0]) if kind == "flag" else words[0]
        )
        return re.sub(r"^EvalRun\.spec\.|\(.*", "", name)

    return sorted(line for line in lines if name_of(line) not in shown)


def test_this_version_has_its_sample_and_its_chart():
    assert (RELEASES / __version__).is_dir(), "run `make freeze`"
    chart = yaml.safe_load((REPOSITORY / "charts/evalfleet/Chart.yaml").read_text())
    assert chart["appVersion"] == __version__


def test_the_yaml_of_its_manual_and_its_examples_is_still_valid(release, tmp_path):
    pieces = json.loads((release / "documented.json").read_text())
    assert "examples/demo.yaml" in pieces
    for piece in pieces.values():
        require_valid(piece, tmp_path)


def test_no_public_name_is_gone_or_newly_required_without_an_upgrade_step(release):
    then, now = set((release / "surface.txt").read_text().splitlines()), set(surface())
    then -= {line for line in then for words in UNDESCRIBED.get(release.name, ()) if words in line}
    parents = {line.split()[1].rpartition(".")[0] for line in then if line.startswith("field ")}
    gone = [line for line in then - now if not line.startswith("required ")]
    required = [
        line
        for line in now - then
        if line.startswith("required ") and line.split()[1].rpartition(".")[0] in parents
    ]

    assert unannounced(gone + required, (REPOSITORY / "CHANGELOG.md").read_text()) == []


def test_only_an_upgrade_step_announces_a_break():
    lines = ["field EvalRun.spec.station.read boolean", "flag evalfleet run --reuse", "chart image.tag"]
    changelog = (
        "### Upgrading\n\nReplace `station.read`, and `evalfleet run --reuse`.\n\n### New\n\n`image.tag`\n"
    )

    assert unannounced(lines, changelog) == ["chart image.tag"]


def test_a_sample_freezes_only_the_python_names_that_the_manual_shows():
    shown = ["python shop.Cart", "python shop.Cart.add(*: item)", "chart image.tag"]
    others = ["python shop.Cart.total", "python shop.Cart.add(*: price)"]
    manual = "`shop.Cart` keeps the total price.\n\n```python\ncart.add(item=1)\n```\n"

    assert promised([*shown, *others], manual) == shown
