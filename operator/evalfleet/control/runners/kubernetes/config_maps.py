"""The ConfigMaps that hold a run's rows, as volumes. The kubelet reads them, so the operator need not."""

from typing import Any

from evalfleet_api.config_maps import FOLDER
from evalfleet_api.work import Work


def config_map_volumes(work: Work, parent: str) -> dict[str, dict[str, Any]]:
    """By the path to mount each at. Only Plan has the manifest, and only Plan reads rows."""
    datasets = (work.manifest or {}).get("datasets", [])
    names = sorted({dataset["configMap"]["name"] for dataset in datasets if dataset.get("configMap")})
    return {
        f"{parent}/{FOLDER}/{name}": {"name": f"evalfleet-rows-{number}", "configMap": {"name": name}}
        for number, name in enumerate(names)
    }
