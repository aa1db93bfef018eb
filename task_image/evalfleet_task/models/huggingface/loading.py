"""Turn a pin into an engine, or say why the weights cannot be trusted."""

import logging
import os
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel

from evalfleet_api.errors import PermanentError
from evalfleet_api.models import Model
from evalfleet_task.models.base import Pin
from evalfleet_task.models.huggingface import checkpoints, configs, folders, hub
from evalfleet_task.models.huggingface.engine import HuggingFaceEngine, is_out_of_memory
from evalfleet_task.models.huggingface.jobs import Bounds
from evalfleet_task.models.huggingface.pinning import Identity, Source, naming, settings_of
from evalfleet_task.models.huggingface.scheduling import Budget
from evalfleet_task.models.huggingface.tokens import Tokenizer

logger = logging.getLogger(__name__)

# Small, since a CPU gains nothing from more, is killed rather than told when memory runs out,
# and loses what is in flight when it is killed.
CPU_BUDGET = Budget(rows=64, fed=512, held=4096)
GPU_BUDGET = Budget(rows=256, fed=2048, held=65536)


def load_engine(model: Model, pin: Pin, root: Path) -> HuggingFaceEngine:
    identity, source = Identity.model_validate(pin.identity), Source.model_validate(pin.source)
    with naming(model):
        if identity.commit:
            folder = hub.fetch(source.path, identity.commit, source.hub_files or ())
            return _load(model, identity, folder, hub_id=source.path)
        folder, pinned = root / source.path, source.folder_files or {}
        with folders.undisturbed(folder, [name for name in pinned if (folder / name).is_file()]):
            folders.verify(folder, pinned)
            return _load(model, identity, folder, hub_id=None)


def _load(model: Model, identity: Identity, folder: Path, *, hub_id: str | None) -> HuggingFaceEngine:
    config = configs.load_config(folder, hub_id)
    tokenizer = Tokenizer(folder, config, "Always" if identity.add_bos else "Never")
    cuda = torch.cuda.is_available()
    if not cuda:
        if model.gpus:
            logger.warning("%s asks for %d GPUs, but torch sees none: using the CPU", model.name, model.gpus)
        # Else transformers copies the whole cache for each group of heads, which only CUDA's kernels need.
        os.environ.setdefault("TRANSFORMERS_SDPA_FORCE_GQA", "1")
    network = _load_network(folder, identity.dtype, cuda=cuda)
    if hub_id is None:
        _detach_from_files(network)
    bounds = Bounds(
        window=configs.window(config),
        vocabulary=network.config.get_text_config(decoder=True).vocab_size,
        end_tokens=configs.end_tokens(folder, config)
        | ({tokenizer.eos} if tokenizer.eos is not None else set()),
    )
    budget = GPU_BUDGET if cuda else CPU_BUDGET
    budget = budget._replace(rows=settings_of(model).batch_size or budget.rows)
    engine = HuggingFaceEngine(network, tokenizer, bounds, budget)
    logger.info(
        "Loaded %s in %s on %s; %s", model.name, identity.dtype, network.device, engine.batching.value
    )
    return engine


def _load_network(folder: Path, dtype: str, *, cuda: bool) -> PreTrainedModel:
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
        if checkpoints.is_transient(error) or is_out_of_memory(error) or "CUDA" in str(error):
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
