"""Finding the Python file that a dataset names: at a path, in S3 or in a ConfigMap."""

from dataclasses import replace
from pathlib import Path

from evalfleet_api.datasets import Dataset
from evalfleet_api.storage import is_s3
from evalfleet_task import user_code
from evalfleet_task.datasets.files import buckets, config_maps
from evalfleet_task.datasets.formats.sources import Source

MAX_CODE_BYTES = 2**20


def with_code_pinned(dataset: Dataset, root: Path) -> Dataset:
    """Reads the file, and runs none of it."""
    reference = dataset.code_reference
    if reference is None:
        return dataset
    user_code.require_consent(dataset)
    source = Source(reference.file, root, dataset.code_field)
    config_map = dataset.code.config_map if dataset.code else None
    if not config_map and dataset.config_map and source.name in config_maps.keys(dataset.config_map.name):
        config_map = dataset.config_map.name
    if config_map:
        copy = config_maps.locate(config_map, source.name, "code.configMap", source.field)
        source = replace(source, name=f"{config_map}/{source.name}", copy=copy)
    elif is_s3(source.name):
        source = replace(source, copy=buckets.copy_of(source).file(source))
    source.require_file("a Python file")
    with source.open() as binary:
        data = binary.read(MAX_CODE_BYTES + 1)
    if len(data) > MAX_CODE_BYTES:
        raise source.refusal(f"the file has more than {MAX_CODE_BYTES:,} bytes; move its data into the rows")
    file = user_code.PythonFile.decode(source.name, source.field, data, source.path.absolute())
    return user_code.pin(dataset, file, config_map)
