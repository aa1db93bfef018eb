"""A work directory belongs to the namespace whose run used it first.

Runs in one work directory continue each other's experiments and are each other's baselines. Its default name
is the run's, so two teams on one export or bucket could share it by accident.
"""

from typing import Literal

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schema import Record
from evalfleet_api.text import quote
from evalfleet_store.experiment import encode_document, read_record
from evalfleet_store.storage import Storage

_FILE = "owner.json"


class _Owner(Record):
    format_version: Literal[1] = 1
    namespace: str


def enter_work_dir(work_dir: Storage, namespace: str, *, shared: bool) -> None:
    """Claims an unowned directory. Raises InvalidInputError for another namespace's, unless `shared`."""
    while (owner := read_record(work_dir, _FILE, _Owner)) is None:
        if work_dir.create(_FILE, encode_document(_Owner(namespace=namespace).dump())):
            return
    if owner.namespace != namespace and not shared:
        raise InvalidInputError(
            f"the work directory {work_dir.location} belongs to the namespace {quote(owner.namespace)}, "
            "whose results this run could replace; apply the run anew with a storage.workDir of its own, "
            f"or with storage.shared: true. To hand the directory over, remove its {_FILE}"
        )
