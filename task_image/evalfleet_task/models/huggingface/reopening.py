"""Open exactly the files that Plan pinned, in a later task."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from transformers import PreTrainedConfig

from evalfleet_api.models import Model
from evalfleet_store.keys import Pin
from evalfleet_task.models.huggingface import checkpoints, configs, folders, hub, own_code
from evalfleet_task.models.huggingface.pinning import (
    Checkpoint,
    HuggingFacePrompter,
    Identity,
    Source,
    Version,
    naming,
    settings_of,
    tokenizer_owner,
)
from evalfleet_task.models.huggingface.tokens import Tokenizer


class Pinned(NamedTuple):
    identity: Identity
    base: Checkpoint
    adapter: Checkpoint | None
    code: own_code.Code
    config: PreTrainedConfig
    tokenizer: Tokenizer


def pinned_prompter(model: Model, pin: Pin, root: Path) -> HuggingFacePrompter:
    with open_pinned(model, pin, root, with_weights=False) as pinned:
        window = configs.window(pinned.config)
        return HuggingFacePrompter(pin, pinned.identity.chat_template, window, pinned.tokenizer)


@contextmanager
def open_pinned(model: Model, pin: Pin, root: Path, *, with_weights: bool) -> Iterator[Pinned]:
    """Raises if a pinned file has changed, or changes during the block."""
    identity, source = Identity.model_validate(pin.identity), Source.model_validate(pin.source)
    settings = settings_of(model)
    if identity.own_code and not settings.trust_remote_code:
        raise own_code.needs_consent(source.path)
    borrowed = source.borrowed_code or {}
    with ExitStack() as watched:

        def find(kind: checkpoints.Kind, version: Version, source: Source) -> Checkpoint:
            kind = kind.trusting(settings.trust_remote_code)
            with naming(source.path):
                return watched.enter_context(_exactly(kind, version, source, root, with_weights=with_weights))

        base = find(checkpoints.MODEL, identity, source)
        with naming(base.path):
            code = base.code(settings, borrowed)
            config = configs.load_config(code, base.hub_id)
        adapter = None
        if identity.adapter and source.adapter:
            adapter = find(checkpoints.ADAPTER, identity.adapter, source.adapter)
        owner = tokenizer_owner(base, adapter)
        with naming(owner.path):
            owners_code = owner.code(settings, borrowed)
            tokenizer = Tokenizer(owners_code, config, "Always" if identity.add_bos else "Never")
        yield Pinned(identity, base, adapter, code, config, tokenizer)


@contextmanager
def _exactly(
    kind: checkpoints.Kind, version: Version, source: Source, root: Path, *, with_weights: bool
) -> Iterator[Checkpoint]:
    pinned = source.folder_files or {}
    names = source.hub_files or list(pinned)
    read = names if with_weights else kind.settings_files(names)
    if version.commit:
        folder = hub.fetch(kind, source.path, version.commit, read)
        # Check again for an index that lists files elsewhere, since a stored plan may have been edited.
        kind.files(folder, {*checkpoints.list_files(folder), *names})
        yield Checkpoint(folder, names, source.path, version.commit)
        return
    folder = root / source.path
    with folders.undisturbed(folder, [name for name in read if (folder / name).is_file()]):
        folders.verify(kind, folder, pinned, read)
        yield Checkpoint(folder, names, source.path)
