"""Models that a user's own backend runs."""

from pathlib import Path

from evalfleet_api.models import Model
from evalfleet_store import confinement
from evalfleet_store.keys import Pin
from evalfleet_store.storage import Storage
from evalfleet_task.models.base import Engine, PlainPrompter, Prompter
from evalfleet_task.models.custom.engine import BackendEngine
from evalfleet_task.models.custom.pinning import load_pinned, pin_model


def require_allowed(model: Model, root: Path) -> None:
    confinement.require_remote_code_allowed("custom.backend")


def open_prompter(model: Model, root: Path, memo: Storage | None, *, loads_here: bool) -> Prompter:
    return reopen_prompter(model, pin_model(model, root, memo, loads_here=loads_here), root)


def reopen_prompter(model: Model, pin: Pin, root: Path) -> Prompter:
    return PlainPrompter(pin, chats=model.api == "Chat")


def open_engine(model: Model, pin: Pin, root: Path, peers: int) -> Engine:
    return BackendEngine(*load_pinned(model, pin, root))
