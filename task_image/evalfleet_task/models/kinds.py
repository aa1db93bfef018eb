"""From a model's settings to its implementation, which is imported only when it is needed."""

from pathlib import Path

from evalfleet_api.models import Model
from evalfleet_task.models.base import Engine, Pin, Prompter
from evalfleet_task.store.storage import Storage


def open_prompter(model: Model, root: Path, memo: Storage | None) -> Prompter:
    if model.open_ai:
        from evalfleet_task.models.openai.prompter import ChatPrompter

        return ChatPrompter(model.open_ai)
    from evalfleet_task.models import huggingface

    return huggingface.open_prompter(model, root, memo)


def open_engine(model: Model, pin: Pin, root: Path, peers: int) -> Engine:
    """`peers` tasks run the model at once, and share its limits."""
    if model.open_ai:
        from evalfleet_task.models.openai.engine import ChatEngine

        return ChatEngine(model.open_ai, peers)
    from evalfleet_task.models import huggingface

    return huggingface.open_engine(model, pin, root)
