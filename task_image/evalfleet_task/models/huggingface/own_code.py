"""Imports the classes that a checkpoint defines in its own Python files and names in `auto_map`.

They are imported only here, and transformers is never told to trust code. Its loader would take another
repository's newest commit, keep compiled modules in a cache that others may write, run `custom_generate`, and
register the classes for every later model of the process.
"""

import hashlib
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

from transformers import dynamic_module_utils

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.models import HuggingFace
from evalfleet_api.schema import Record
from evalfleet_api.text import one_line, quote
from evalfleet_store import confinement
from evalfleet_task.models.huggingface import checkpoints, faults, hub

CONFIG, NETWORK, TOKENIZER = "AutoConfig", "AutoModelForCausalLM", "AutoTokenizer"

_REFERENCE = re.compile(r"(?:(\w[\w.-]*(?:/\w[\w.-]*)?)--)?(\w[\w-]*)\.(\w+)")

# A checkpoint's class may load further parts without trust_remote_code, which would prompt the terminal.
dynamic_module_utils.TIME_OUT_REMOTE_CODE = 0


class Reference(NamedTuple):
    # None for the checkpoint's own files.
    repo: str | None
    module: str
    name: str


class Borrowed(Record):
    """Code that a checkpoint takes from another repository."""

    commit: str
    files: list[str]


@dataclass(frozen=True)
class Code:
    """The custom code of one checkpoint. It is empty without trustRemoteCode."""

    folder: Path
    # The checkpoint's pinned files.
    names: Iterable[str]
    references: Mapping[str, Reference]
    borrowed: Mapping[str, Borrowed]

    def load(self, role: str) -> Any:
        """The custom class for a role, or None if transformers' own class is to be used."""
        if (reference := self.references.get(role)) is None:
            return None
        confinement.require_remote_code_allowed()
        folder, names = self.folder, self.names
        if reference.repo:
            if (pinned := self.borrowed.get(reference.repo)) is None:
                raise InvalidInputError(f"its code in {reference.repo} was not pinned; run again")
            folder = hub.fetch(_kind_of(reference), reference.repo, pinned.commit, pinned.files)
            names = pinned.files
        sources = {name: (folder / name).read_bytes() for name in checkpoints.python_files(names)}
        if f"{reference.module}.py" not in sources:
            raise InvalidInputError(f"it lacks {reference.module}.py, which auto_map names; copy that too")
        try:
            found = getattr(import_module(f"{_package_of(sources)}.{reference.module}"), reference.name)
            # This marks the class as custom code for transformers.
            found.register_for_auto_class(role)
        except Exception as error:
            if faults.is_transient(error):
                raise
            raise InvalidInputError(
                f"{reference.name} in its {reference.module}.py cannot be imported "
                f"({one_line(repr(error), 300)}); "
                "give the tasks the packages that it was written for, or serve the model"
            ) from error
        return found

    def with_borrowed_pinned(self) -> Self:
        """Pins the current commit of each other repository that the code uses, unless it is pinned."""
        borrowed = dict(self.borrowed)
        for repo, reference in {item.repo: item for item in self.references.values()}.items():
            if repo and repo not in borrowed:
                try:
                    commit, names = hub.resolve(_kind_of(reference), repo, "main")
                except InvalidInputError as error:
                    raise InvalidInputError(f"its auto_map takes code from {repo}: {error}") from error
                borrowed[repo] = Borrowed(commit=commit, files=checkpoints.python_files(names))
        return replace(self, borrowed=borrowed)


def references(folder: Path, settings: HuggingFace, hub_id: str | None) -> dict[str, Reference]:
    """The custom classes by role. Only settings files are opened."""
    if not settings.trust_remote_code:
        return {}
    return {role: _parse(text, hub_id) for role, text in named_classes(folder).items()}


def named_classes(folder: Path) -> dict[str, object]:
    of_model = checkpoints.read_json(folder / checkpoints.CONFIG).get("auto_map")
    of_model = of_model if isinstance(of_model, dict) else {}
    tokenizers = checkpoints.read_json(folder / checkpoints.TOKENIZER_CONFIG).get("auto_map")
    tokenizers = tokenizers.get(TOKENIZER) if isinstance(tokenizers, dict) else tokenizers
    # The list names a slow and a fast tokenizer, and either may be null.
    last = next(filter(None, reversed(tokenizers)), None) if isinstance(tokenizers, list) else tokenizers
    named = {CONFIG: of_model.get(CONFIG), NETWORK: of_model.get(NETWORK), TOKENIZER: last}
    return {role: text for role, text in named.items() if text}


def needs_consent(what: str) -> InvalidInputError:
    return InvalidInputError(
        f"{what} needs code of its own; if you trust that, set huggingFace.trustRemoteCode to true"
    )


def _parse(text: object, hub_id: str | None) -> Reference:
    match = _REFERENCE.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise InvalidInputError(
            f"its auto_map names {quote(str(text))}; copy the code beside the weights, and write module.Class"
        )
    return Reference(None if match[1] == hub_id else match[1], match[2], match[3])


def _kind_of(reference: Reference) -> checkpoints.Kind:
    return checkpoints.Kind("huggingFace", f"{reference.module}.py", checkpoints.python_files, lambda *_: [])


def _package_of(sources: Mapping[str, bytes]) -> str:
    """Makes a package from a private copy, so that neither a later edit nor a stray .pyc file is run."""
    name = f"evalfleet_checkpoint_{hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        folder = Path(_scratch().name, name)
        folder.mkdir(exist_ok=True)
        for file, source in sources.items():
            (folder / file).write_bytes(source)
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name] = module_from_spec(spec)
        invalidate_caches()
    return name


@cache
def _scratch() -> TemporaryDirectory[str]:
    """The directory is removed when the process ends."""
    return TemporaryDirectory(prefix="evalfleet-code-")
