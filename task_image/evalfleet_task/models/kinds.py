"""The registry of the kinds of model. Each is one module, which is imported only when it is needed."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from evalfleet_api.models import Model
from evalfleet_store.keys import Pin
from evalfleet_store.storage import Storage
from evalfleet_task.models.base import Engine, Prompter

if TYPE_CHECKING:
    from evalfleet_task.models.huggingface.harness import HarnessTokenizer
    from evalfleet_task.models.huggingface.pinning import HuggingFacePrompter

# By the model's block in the manifest.
_MODULES = {"huggingFace": "huggingface", "openAI": "openai", "custom": "custom", "answers": "answers"}


class Kind(Protocol):
    """The functions of a registered module."""

    def require_allowed(self, model: Model, root: Path) -> None:
        """Raise unless the administrator lets a run use this model."""

    def open_prompter(
        self, model: Model, root: Path, memo: Storage | None, *, loads_here: bool
    ) -> Prompter: ...

    def reopen_prompter(self, model: Model, pin: Pin, root: Path) -> Prompter: ...

    def open_engine(self, model: Model, pin: Pin, root: Path, peers: int) -> Engine: ...


def open_prompter(model: Model, root: Path, memo: Storage | None, *, loads_here: bool = True) -> Prompter:
    """Pin a model without loading it. `memo` keeps the hashes of its files.

    `loads_here` says that inference will have the packages that this process has.
    """
    return _kind_of(model, root).open_prompter(model, root, memo, loads_here=loads_here)


def reopen_prompter(model: Model, pin: Pin, root: Path) -> Prompter:
    """The prompter of exactly the model that was pinned. No weights are read."""
    return _kind_of(model, root).reopen_prompter(model, pin, root)


def open_engine(model: Model, pin: Pin, root: Path, peers: int) -> Engine:
    """Load exactly the model that was pinned. `peers` tasks run it at once, and share its limits."""
    return _kind_of(model, root).open_engine(model, pin, root, peers)


def harness_tokenizer(model: Model, prompter: Prompter, root: Path) -> "HarnessTokenizer | None":
    """None if the model's tokens are not known, or it takes only messages."""
    if model.hugging_face:
        return cast("HuggingFacePrompter", prompter).as_harness(model.hugging_face.add_bos)
    if model.open_ai and model.open_ai.tokenizer and model.api == "Completions":
        from evalfleet_task.models.huggingface import open_tokenizer

        return open_tokenizer(model.open_ai.tokenizer, root)
    return None


def _kind_of(model: Model, root: Path) -> Kind:
    kind = cast(Kind, import_module(f"{__package__}.{_MODULES[model.kind]}"))
    kind.require_allowed(model, root)
    return kind
