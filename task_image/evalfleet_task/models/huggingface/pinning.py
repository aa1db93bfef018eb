"""Fix what a manifest's model is today, so that every task of the plan loads the same thing."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.models import HuggingFace, Model
from evalfleet_api.schema import Record
from evalfleet_task.models.base import Pin
from evalfleet_task.models.huggingface import checkpoints, configs, folders, hub
from evalfleet_task.models.huggingface.tokens import Tokenizer
from evalfleet_task.requests import Message, Prompt
from evalfleet_task.store.storage import Storage

logger = logging.getLogger(__name__)


class Identity(Record):
    """`Pin.identity`. It has a commit or a content hash."""

    commit: str | None = None
    content: str | None = None
    dtype: str
    chat_template: bool
    add_bos: bool = Field(validation_alias="addBOS", serialization_alias="addBOS")


class Source(Record):
    """`Pin.source`."""

    path: str
    hub_files: list[str] | None = None
    folder_files: dict[str, folders.Fingerprint] | None = None


@dataclass(frozen=True)
class HuggingFacePrompter:
    pin: Pin
    chats: bool
    window: int | None
    tokenizer: Tokenizer

    def render_chat(self, messages: list[Message]) -> Prompt:
        return self.tokenizer.render_chat(messages)

    def count_tokens(self, prompts: Sequence[Prompt]) -> list[int]:
        return [len(tokens) for tokens in self.tokenizer.encode_prompts(prompts)]


def pin_model(model: Model, root: Path, memo: Storage | None) -> HuggingFacePrompter:
    settings = settings_of(model)
    folder = root / settings.path
    with naming(model):
        if not folder.is_dir():
            if settings.path.startswith(("/", ".", "~")) or folder.exists():
                raise InvalidInputError(f"{folder} is not a folder; check huggingFace.path")
            return _pin_hub_model(model)
        if settings.revision != "main":
            logger.warning("%s is a folder, so its revision %r is not used", settings.path, settings.revision)
        return _pin_folder(model, folder, memo)


def settings_of(model: Model) -> HuggingFace:
    if model.hugging_face is None:
        raise ValueError(f"{model.name} is not a huggingFace model")
    return model.hugging_face


@contextmanager
def naming(model: Model) -> Iterator[None]:
    """Say which model a refusal is about."""
    try:
        yield
    except PermanentError as error:
        raise type(error)(f"{settings_of(model).path}: {error}") from error


def _pin_hub_model(model: Model) -> HuggingFacePrompter:
    settings = settings_of(model)
    commit, names = hub.resolve(settings.path, settings.revision)
    small = checkpoints.settings_files(names)
    folder = hub.fetch(settings.path, commit, small)
    source = Source(path=settings.path, hub_files=[*small, *checkpoints.weight_files(folder, names)])
    tokenizer, window, identity = _inspect(model, folder, hub_id=settings.path)
    pin = Pin(identity=identity.model_copy(update={"commit": commit}).dump(), source=source.dump())
    return HuggingFacePrompter(pin, identity.chat_template, window, tokenizer)


def _pin_folder(model: Model, folder: Path, memo: Storage | None) -> HuggingFacePrompter:
    names = folders.model_files(folder)
    with folders.undisturbed(folder, names):
        # First, so that a mistake is reported before minutes of hashing.
        tokenizer, window, identity = _inspect(model, folder, hub_id=None)
        files = {name: folders.fingerprint(folder / name, memo) for name in names}
    identity = identity.model_copy(update={"content": folders.content_hash(files)})
    source = Source(path=settings_of(model).path, folder_files=files)
    pin = Pin(identity=identity.dump(), source=source.dump())
    return HuggingFacePrompter(pin, identity.chat_template, window, tokenizer)


def _inspect(model: Model, folder: Path, *, hub_id: str | None) -> tuple[Tokenizer, int | None, Identity]:
    settings = settings_of(model)
    config = configs.load_config(folder, hub_id)
    configs.end_tokens(folder, config)  # A damaged file is refused before a GPU is booked.
    tokenizer = Tokenizer(folder, config, settings.add_bos)
    if settings.chat_template == "Always" and not tokenizer.has_chat_template:
        raise InvalidInputError("chatTemplate is Always, but its tokenizer has no template; set it to Auto")
    automatic = configs.saved_dtype(config) if model.gpus else "float32"
    identity = Identity(
        dtype=automatic if settings.dtype == "auto" else settings.dtype,
        chat_template=settings.chat_template != "Never" and tokenizer.has_chat_template,
        add_bos=tokenizer.adds_bos,
    )
    return tokenizer, configs.window(config), identity
