"""Models behind an OpenAI-compatible API."""

import re
from pathlib import Path

from evalfleet_api.models import Model
from evalfleet_store import confinement
from evalfleet_store.keys import Pin, route_of
from evalfleet_store.storage import Storage
from evalfleet_task.models.base import Engine, PlainPrompter, Prompter


def require_allowed(model: Model, root: Path) -> None:
    settings = model.open_ai
    assert settings is not None
    if settings.base_url is None:
        confinement.require_launch_allowed()
        # As vLLM, SGLang and transformers spell it.
        if re.search("--trust[-_]remote[-_]code", str(settings.launch and settings.launch.command)):
            confinement.require_remote_code_allowed()
        return
    for variable in settings.key_variables:
        confinement.require_key_allowed(variable, settings.base_url)


def pin_of(model: Model) -> Pin:
    """The manifest alone decides it, so nothing is sent."""
    settings = model.open_ai
    assert settings is not None
    identity = {"kind": "openAI", "api": settings.api, "model": settings.model, "revision": settings.revision}
    optional = {"extraBody": settings.extra_body, "launch": settings.launch and [*settings.launch.command]}
    return Pin(
        identity=identity | {name: value for name, value in optional.items() if value},
        source=route_of(model),
        shareable=settings.revision is not None,
    )


def open_prompter(model: Model, root: Path, memo: Storage | None, *, loads_here: bool) -> Prompter:
    return reopen_prompter(model, pin_of(model), root)


def reopen_prompter(model: Model, pin: Pin, root: Path) -> Prompter:
    return PlainPrompter(pin, chats=model.api == "Chat")


def open_engine(model: Model, pin: Pin, root: Path, peers: int) -> Engine:
    # Imported only now, since aiohttp is slow to import.
    from evalfleet_task.models.openai.engine import EndpointEngine

    assert model.open_ai is not None
    return EndpointEngine(model.open_ai, peers, root)
