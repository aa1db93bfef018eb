"""Models whose outputs were made elsewhere. Plan stores the outputs as answers, so nothing is ever asked."""

from pathlib import Path

from evalfleet_api.errors import PermanentError
from evalfleet_api.models import Model
from evalfleet_store.keys import Pin
from evalfleet_store.storage import Storage
from evalfleet_task.models.base import Engine, PlainPrompter, Prompter


def require_allowed(model: Model, root: Path) -> None:
    """The file is data, and is confined as a dataset's files are when it is read."""


def open_prompter(model: Model, root: Path, memo: Storage | None, *, loads_here: bool) -> Prompter:
    # The pin need not cover the file, because each output is part of its own key.
    return reopen_prompter(model, Pin(identity={"kind": "answers"}, shareable=False), root)


def reopen_prompter(model: Model, pin: Pin, root: Path) -> Prompter:
    return PlainPrompter(pin, chats=True)


def open_engine(model: Model, pin: Pin, root: Path, peers: int) -> Engine:
    raise PermanentError("its answers come from a file, which only Plan reads; run the manifest again")
