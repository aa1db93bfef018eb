"""A bridge's `stateDir`, from which a restarted bridge adopts its jobs.

`state.json` versions the layout of the whole folder. A bridge that looked for jobs in the wrong place would
find none, and submit each again.
"""

import socket
import uuid
from pathlib import Path
from typing import Literal

from evalfleet_api.schema import Record
from evalfleet_store.experiment import encode_document, read_record
from evalfleet_store.storage import FileStorage, write_bytes

_FILE = "state.json"


class _State(Record):
    format_version: Literal[1] = 1
    id: str


def identity(state_dir: Path) -> str:
    """The Lease holder's identity. It is tied to the folder, because only the folder records the jobs.

    The caller must hold the folder's lock. Raises PermanentError if a newer release wrote the folder.
    """
    storage = FileStorage(state_dir)
    state = read_record(storage, _FILE, _State)
    if state is None:
        state = _State(id=uuid.uuid4().hex[:8])
        write_bytes(storage, _FILE, encode_document(state.dump()))
    return f"{socket.gethostname()}/{state.id}"
