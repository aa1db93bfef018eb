"""The ConfigMaps of a run's rows and code, as volumes. The kubelet reads them, so the operator need not."""

from typing import Any

from evalfleet_api.config_maps import FOLDER
from evalfleet_api.work import Work


def config_map_volumes(work: Work, parent: str) -> dict[str, dict[str, Any]]:
    """By the path to mount each at. Only Plan has the manifest, and only Plan reads these files."""
    datasets = (work.manifest or {}).get("datasets", [])
    of_rows = {(dataset.get("configMap") or {}).get("name") for dataset in datasets}
    of_code = {(dataset.get("code") or {}).get("configMap") for dataset in datasets}
    names = sorted(filter(None, of_rows | of_code))
    return {
        f"{parent}/{FOLDER}/{name}": {"name": f"evalfleet-rows-{number}", "configMap": {"name": name}}
        for number, name in enumerate(names)
    }
