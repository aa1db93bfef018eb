"""Causal language models on torch and transformers. Both are imported only when a model is opened.

Plan calls `pinning`, and Infer calls `loading`. Both find a checkpoint with `folders` or `hub`, and read it
with `checkpoints`, `configs`, `tokens`, `responses`, `weights`, `quantization`, `adapters` and `own_code`.
`devices` says where it runs.

A request then goes through these, in a loop that `engine` drives:

1. `jobs` turns it into tokens.
2. `batches` lets jobs in as far as `sizing` allows, and runs a forward step. `budgets` finds the size, and
   `architectures` the kind of batch.
3. In a batch that shares prefixes, `tree` says which tokens are fed, `tiles` cuts those into passes, and
   `attention` computes them.
4. `reading` takes the log-likelihoods or the next token from the logits, with `sampling`.
"""

import os
from importlib.util import find_spec
from pathlib import Path

from evalfleet_api.errors import PermanentError
from evalfleet_api.models import Model
from evalfleet_store.keys import Pin
from evalfleet_store.storage import Storage
from evalfleet_task.models.base import Engine, Prompter
from evalfleet_task.process import extra, importing

__all__ = ["open_engine", "open_prompter", "reopen_prompter"]


def open_prompter(model: Model, root: Path, memo: Storage | None, *, loads_here: bool = True) -> Prompter:
    """Pin a model without loading or downloading its weights. `memo` keeps the hashes of a folder's files.

    `loads_here`: it is to be loaded with the packages that this process has.
    """
    _prepare_libraries()
    importing.load(f"{__name__}.pinning")
    from evalfleet_task.models.huggingface.pinning import pin_model

    return pin_model(model, root, memo, loads_here=loads_here)


def reopen_prompter(model: Model, pin: Pin, root: Path) -> Prompter:
    """The prompter of exactly the model that was pinned. Its weights are not read."""
    _prepare_libraries()
    importing.load(f"{__name__}.reopening")
    from evalfleet_task.models.huggingface.reopening import pinned_prompter

    return pinned_prompter(model, pin, root)


def open_engine(model: Model, pin: Pin, root: Path) -> Engine:
    """Load exactly the model that was pinned."""
    _prepare_libraries()
    importing.load(f"{__name__}.loading")
    from evalfleet_task.models.huggingface.loading import load_engine

    return load_engine(model, pin, root)


def _prepare_libraries() -> None:
    if missing := [name for name in ("torch", "transformers", "accelerate") if find_spec(name) is None]:
        raise PermanentError(
            f"a huggingFace model needs {', '.join(missing)}, which the `task` extra installs: "
            + extra.how_to_install()
        )
    # Or torch computes rotary embeddings on CUDA with Triton, and fails where there is no C compiler.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    importing.load("transformers")
    from transformers.utils import logging

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    logging.disable_default_handler()
    logging.enable_propagation()
