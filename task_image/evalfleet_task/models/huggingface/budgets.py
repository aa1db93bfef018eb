"""Finds a model's token budget from its shape and from the memory that is free once it is loaded."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import torch
from transformers import PreTrainedModel

from evalfleet_task.models.huggingface.sizing import ALONE, Budget

# Larger batches are no faster per token, and lose more work when a task is killed.
_CPU_ROWS, _CPU_FED = 64, 512
_GPU_ROWS, _GPU_FED = 1024, 8192


class Footprint(NamedTuple):
    """A model's memory use, in bytes."""

    weights: int
    # The cost of one token in the cache, and of one token in a forward pass.
    held: int
    fed: int


def find_budget(network: PreTrainedModel) -> Budget:
    gpus = {weight.device for weight in network.parameters() if weight.device.type == "cuda"}
    if not gpus:
        return cpu_budget(footprint(network), free_host_memory())
    torch.cuda.empty_cache()
    return gpu_budget(footprint(network), [torch.cuda.mem_get_info(gpu)[0] for gpu in gpus])


def cpu_budget(model: Footprint, free: int) -> Budget:
    """A cautious budget, since a process that takes too much is killed, and others may share the machine.

    Every step reads the weights and the cache, so a cache much larger than the weights gains little.
    """
    cache = min(free // 4, max(2 * model.weights, 2**28))
    return _budget(_CPU_ROWS, min(_CPU_FED, free // 8 // model.fed), cache // model.held)


def gpu_budget(model: Footprint, free: list[int]) -> Budget:
    """The cache is spread over the GPUs with the layers, and a pass goes through every GPU."""
    cache = min(free) * len(free) * 2 // 3
    return _budget(_GPU_ROWS, min(_GPU_FED, min(free) // 6 // model.fed), cache // model.held)


def footprint(network: PreTrainedModel) -> Footprint:
    """Exact for a standard transformer's cache. Otherwise a guess, which is halved if memory runs out."""
    config = network.config.get_text_config(decoder=True)

    def setting(name: str, default: int) -> int:
        value = getattr(config, name, None)
        return value if isinstance(value, int) and value > 0 else default

    hidden, heads = setting("hidden_size", 4096), setting("num_attention_heads", 1)
    states = 2 * setting("num_key_value_heads", heads) * setting("head_dim", hidden // heads)
    activations = config.vocab_size + 4 * setting("intermediate_size", 4 * hidden) + 16 * hidden
    size = network.dtype.itemsize
    weights = sum(weight.nbytes for weight in network.parameters())
    # One extra layer accounts for the copy that attention reads.
    return Footprint(weights, (setting("num_hidden_layers", 32) + 1) * states * size, activations * size)


def free_host_memory(cgroups: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> int:
    """The free memory, within the cgroup limit of a pod or a Slurm job if there is one."""
    limits = []
    with suppress(OSError):
        for line in own.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            # A limit may be on any ancestor, and a container sees its own group as the root.
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):
                    limits.append(int((cgroups / controllers / folder / name).read_text()))
    used: int = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - used for limit in limits)])


def _budget(rows: int, fed: int, held: int) -> Budget:
    return Budget(rows, max(fed, ALONE.fed), max(held, ALONE.held))
