"""Storage as a command opens it, with somebody waiting at the terminal."""

from pathlib import Path

from evalfleet_api.storage import S3
from evalfleet_task.store.outages import Patience
from evalfleet_task.store.storage import Storage, open_storage

_OUTAGE_SECONDS = 20
_FIRST_CONTACT_SECONDS = 5


def open_location(location: str, s3: S3 | None = None, root: Path = Path()) -> Storage:
    """A folder or an s3:// address. With no `s3`, the endpoint is the environment's."""
    patience = Patience(_OUTAGE_SECONDS, at_first=_FIRST_CONTACT_SECONDS)
    return open_storage(root, location, s3, patience=patience)
