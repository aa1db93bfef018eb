"""What a checkpoint's own network needs after loading, so that it gives no wrong numbers in silence."""

import copy
from typing import Any

import torch
from accelerate import init_empty_weights
from transformers import PreTrainedModel

from evalfleet_api.errors import PermanentError
from evalfleet_api.text import one_line


def restore_buffers(network: PreTrainedModel) -> None:
    """transformers leaves those that are not saved, such as rotary frequencies, to `_init_weights`.

    Code for its earlier releases sets them in `__init__` alone, and would compute with whatever memory held.
    """
    kind: Any = type(network)
    with init_empty_weights(include_buffers=False):
        fresh = kind._from_config(copy.deepcopy(network.config), dtype=network.dtype)
    saved = network.state_dict().keys()
    for name, buffer in fresh.named_buffers(remove_duplicate=False):
        if name not in saved and not buffer.is_meta:
            loaded = network.get_buffer(name)
            loaded.data = buffer.to(loaded.device)


@torch.inference_mode()
def require_causal(network: PreTrainedModel) -> None:
    """Diffusion models and encoders are published under AutoModelForCausalLM too."""
    size = network.config.get_text_config(decoder=True).vocab_size
    first = torch.arange(3, 11, device=network.device) % size
    second = torch.cat([first[:4], (first[4:] + size // 2) % size])
    try:
        logits = [network(input_ids=row[None], return_dict=True).logits[0, :4] for row in (first, second)]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise PermanentError(
            f"its own code fails on a few tokens ({one_line(repr(error), 300)}); "
            "give the tasks the packages that it was written for, or serve the model"
        ) from error
    one, other = (table.float().softmax(-1) for table in logits)
    if (one - other).abs().sum(-1).max() / 2 > (1e-3 if network.dtype == torch.float32 else 0.1):
        raise PermanentError("its own code lets a token see later ones; name a causal language model")
