"""Turn a pin into an engine, or say why the weights cannot be trusted."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel

from evalfleet_api.errors import PermanentError
from evalfleet_api.models import Model
from evalfleet_task.models.base import Pin
from evalfleet_task.models.huggingface import adapters, budgets, checkpoints, configs, folders, hub
from evalfleet_task.models.huggingface.engine import HuggingFaceEngine
from evalfleet_task.models.huggingface.jobs import Bounds
from evalfleet_task.models.huggingface.pinning import Identity, Source, Version, naming, settings_of
from evalfleet_task.models.huggingface.tokens import Tokenizer

logger = logging.getLogger(__name__)


def load_engine(model: Model, pin: Pin, root: Path) -> HuggingFaceEngine:
    identity, source = Identity.model_validate(pin.identity), Source.model_validate(pin.source)
    _prepare_device(model)
    with ExitStack() as watched:
        with naming(source.path):
            folder = watched.enter_context(_exactly(checkpoints.MODEL, identity, source, root))
            config = configs.load_config(folder, source.path if identity.commit else None)
            ends = configs.end_tokens(folder, config)
            network = _load_network(folder, identity.dtype)
        speaker = source
        if identity.adapter and source.adapter:
            with naming(source.adapter.path):
                added = watched.enter_context(
                    _exactly(checkpoints.ADAPTER, identity.adapter, source.adapter, root)
                )
                adapters.apply(network, added)
            if checkpoints.has_tokenizer(source.adapter.hub_files or source.adapter.folder_files or ()):
                speaker, folder = source.adapter, added
        with naming(speaker.path):
            tokenizer = Tokenizer(folder, config, "Always" if identity.add_bos else "Never")
        if not identity.commit:
            _detach_from_files(network)
    bounds = Bounds(
        window=configs.window(config),
        vocabulary=network.config.get_text_config(decoder=True).vocab_size,
        end_tokens=ends | ({tokenizer.eos} if tokenizer.eos is not None else set()),
    )
    budget = budgets.find_budget(network)
    budget = budget._replace(rows=settings_of(model).batch_size or budget.rows)
    engine = HuggingFaceEngine(network, tokenizer, bounds, budget)
    devices = ", ".join(sorted({str(weight.device) for weight in network.parameters()}))
    logger.info("Loaded %s in %s on %s; %s", model.name, identity.dtype, devices, engine.batching.value)
    logger.info("A batch has at most %s", budget)
    return engine


@contextmanager
def _exactly(kind: checkpoints.Kind, version: Version, source: Source, root: Path) -> Iterator[Path]:
    """The folder that holds what was pinned."""
    if version.commit:
        yield hub.fetch(kind, source.path, version.commit, source.hub_files or ())
        return
    folder, pinned = root / source.path, source.folder_files or {}
    with folders.undisturbed(folder, [name for name in pinned if (folder / name).is_file()]):
        folders.verify(kind, folder, pinned)
        yield folder


def _prepare_device(model: Model) -> None:
    if torch.cuda.is_available():
        # cuDNN's kernel is built anew for each shape, and here every step has another.
        torch.backends.cuda.enable_cudnn_sdp(False)
        return
    if model.gpus:
        logger.warning("%s asks for %d GPUs, but torch sees none: using the CPU", model.name, model.gpus)
    # Else transformers copies the whole cache for each group of heads, which only CUDA's kernels need.
    os.environ.setdefault("TRANSFORMERS_SDPA_FORCE_GQA", "1")


def _load_network(folder: Path, dtype: str) -> PreTrainedModel:
    cuda = torch.cuda.is_available()
    try:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=getattr(torch, dtype),
            device_map="auto" if cuda else None,
            trust_remote_code=False,
            local_files_only=True,
            output_loading_info=True,
            # They are refused below, by name.
            ignore_mismatched_sizes=True,
        )
    except ImportError as error:
        raise PermanentError(f"it needs a package that is not installed with the tasks: {error}") from error
    except Exception as error:
        if checkpoints.is_transient(error):
            raise
        raise PermanentError(
            f"its weights in {folder} cannot be read and may be corrupt; copy or fetch them again: {error}"
        ) from error
    network: PreTrainedModel = loaded[0]
    report = loaded[1]
    if absent := sorted({*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}):
        raise PermanentError(
            f"{len(absent)} of the weights that config.json calls for are missing or of another shape, "
            f"such as {', '.join(absent[:3])}. They would be random; save the whole model again"
        )
    if cuda and any(weight.device.type != "cuda" for weight in network.parameters()):
        logger.warning("The model does not fit its GPUs, so part of it is paged from the CPU: raise `gpus`")
    return network


def _detach_from_files(network: PreTrainedModel) -> None:
    """Weights on the CPU are mapped from their file, and would follow a checkpoint that is copied over it."""
    for tensor in (*network.parameters(), *network.buffers()):
        if tensor.device.type == "cpu":
            tensor.data = tensor.data.clone()
