"""From a model's settings to its implementation, which is imported only when it is needed."""

import os
import re
from pathlib import Path

from evalfleet_api.models import Model
from evalfleet_store import confinement
from evalfleet_store.keys import Pin
from evalfleet_store.storage import Storage
from evalfleet_task.models.base import Engine, Prompter


def open_prompter(model: Model, root: Path, memo: Storage | None, *, loads_here: bool = True) -> Prompter:
    _require_allowed(model, root)
    if model.open_ai:
        from evalfleet_task.models.openai.prompter import EndpointPrompter

        return EndpointPrompter(model)
    from evalfleet_task.models import huggingface

    return huggingface.open_prompter(model, root, memo, loads_here=loads_here)


def reopen_prompter(model: Model, pin: Pin, root: Path) -> Prompter:
    """The prompter of exactly the model that Plan pinned."""
    _require_allowed(model, root)
    if model.open_ai:
        from evalfleet_task.models.openai.prompter import EndpointPrompter

        return EndpointPrompter(model, pin)
    _require_pin_reachable(pin, root)
    from evalfleet_task.models import huggingface

    return huggingface.reopen_prompter(model, pin, root)


def open_engine(model: Model, pin: Pin, root: Path, peers: int) -> Engine:
    """`peers` tasks run the model at once, and share its limits."""
    _require_allowed(model, root)
    if model.open_ai:
        from evalfleet_task.models.openai.engine import EndpointEngine

        return EndpointEngine(model.open_ai, peers, root)
    _require_pin_reachable(pin, root)
    from evalfleet_task.models import huggingface

    return huggingface.open_engine(model, pin, root)


def _require_pin_reachable(pin: Pin, root: Path) -> None:
    """What is loaded is the pin's path, which a stored plan need not have taken from its spec."""
    _require_reachable(root, str(pin.source["path"]))
    if isinstance(adapter := pin.source.get("adapter"), dict):
        _require_reachable(root, str(adapter["path"]))


def _require_reachable(root: Path, path: str) -> None:
    """An id on the Hub is no place, and a run on an object store may have no volume at its root."""
    if path.startswith("/") or ".." in Path(path).parts or os.path.lexists(root / path.partition("/")[0]):
        confinement.require_reachable_folder(root / path)


def _require_allowed(model: Model, root: Path) -> None:
    if model.hugging_face:
        if model.hugging_face.trust_remote_code:
            confinement.require_remote_code_allowed()
        _require_reachable(root, model.hugging_face.path)
        if adapter := model.hugging_face.adapter:
            _require_reachable(root, adapter.path)
    if settings := model.open_ai:
        if settings.base_url is None:
            confinement.require_launch_allowed()
            # As vLLM, SGLang and transformers spell it.
            if re.search("--trust[-_]remote[-_]code", str(settings.launch and settings.launch.command)):
                confinement.require_remote_code_allowed()
            return
        for variable in settings.key_variables:
            confinement.require_key_allowed(variable, settings.base_url)
