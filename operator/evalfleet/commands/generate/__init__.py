"""The files that are generated from the code. `make generate` writes them, and a test checks them."""

from evalfleet.commands.generate.commands import command_files
from evalfleet.commands.generate.crds import crd_files
from evalfleet.commands.generate.dashboard import dashboard_files
from evalfleet.commands.generate.fields import field_files
from evalfleet.commands.generate.metrics import metric_files
from evalfleet.commands.generate.values import values_files


def generated_files() -> dict[str, str]:
    """Each file's text, by its path from the repository's root."""
    crds = {
        f"{folder}/{name}": text
        for name, text in crd_files().items()
        for folder in ("crds", "charts/evalfleet/files/crds")
    }
    return crds | dashboard_files() | values_files() | field_files() | command_files() | metric_files()
