"""The files that are generated from the code. `make generate` writes them, and a test checks them."""

from evalfleet.commands.generate.crds import crd_files
from evalfleet.commands.generate.dashboard import dashboard_files
from evalfleet.commands.generate.reference import reference_files
from evalfleet.commands.generate.values import values_files


def generated_files() -> dict[str, str]:
    """Each file's text, by its path from the repository's root."""
    return crd_files() | dashboard_files() | values_files() | reference_files()
