"""Attention for batches that share prefixes, computed over tiles with a cache of slots."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig, PreTrainedModel

from evalfleet_task.models.huggingface.tiles import Indices, Pass, Stack

_NAME = "evalfleet_tiles"
_UNSUPPORTED = ("sliding_window", "softcap", "s_aux", "position_bias")


class SlotCache:
    """The key and value of every slot, for each layer. Memory is allocated only as the cache fills."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._limit = limit
        self._layers: dict[torch.nn.Module, torch.Tensor] = {}
        self._scratch: dict[torch.device, torch.Tensor] = {}

    def write(self, layer: torch.nn.Module, slots: torch.Tensor, states: torch.Tensor) -> None:
        old = self._layers.get(layer, states[:0])
        if len(old) < self.size:
            # The cache may outgrow the budget, by a prefix that all rows share or by one oversized row.
            length = min(2 * self.size, self._limit) if self.size <= self._limit else self.size * 9 // 8
            self._layers[layer] = states.new_empty(length, *states.shape[1:])
            self._layers[layer][: len(old)] = old
        self._layers[layer].index_copy_(0, slots, states)

    def read(self, layer: torch.nn.Module, slots: torch.Tensor) -> torch.Tensor:
        """The result is valid only until the next read."""
        store = self._layers[layer]
        # The buffer is reused, because on a CPU the first touch of fresh memory costs more than the copy.
        scratch = self._scratch.get(store.device)
        if scratch is None or len(scratch) < len(slots):
            scratch = self._scratch[store.device] = store.new_empty(len(slots) * 5 // 4, *store.shape[1:])
        return torch.index_select(store, 0, slots, out=scratch[: len(slots)])


class _Stack(NamedTuple):
    queries: torch.Tensor
    keys: torch.Tensor
    mask: torch.Tensor


class _Layout(NamedTuple):
    slots: torch.Tensor
    stacks: list[_Stack]
    # The index of each token's result among the results of all stacks.
    results: torch.Tensor


@dataclass
class TiledPass:
    """The state that the model passes to each layer. `order` lists the pass's tokens as they are fed."""

    tiles: Pass
    order: Indices
    cache: SlotCache

    def __post_init__(self) -> None:
        self.layers_served = 0
        # The layers may be on several GPUs.
        self._layouts: dict[torch.device, _Layout] = {}

    def attend(
        self, layer: torch.nn.Module, query: torch.Tensor, states: torch.Tensor, scale: float | None
    ) -> torch.Tensor:
        """`query` is token × head × feature, and `states` token × (key, value) × head × feature."""
        _, _, heads, features = states.shape
        group = query.shape[1] // heads
        if query.device not in self._layouts:
            self._layouts[query.device] = self._lay_out(query, group)
        layout = self._layouts[query.device]
        self.layers_served += 1
        self.cache.write(layer, layout.slots, states)
        results = []
        for stack in layout.stacks:
            tiles = len(stack.mask)
            seen = self.cache.read(layer, stack.keys).view(tiles, -1, 2, heads, features)
            keys, values = seen.permute(2, 0, 3, 1, 4)
            # Heads that share their keys are treated as extra queries, so that no key is copied.
            asking = query.index_select(0, stack.queries).view(tiles, -1, heads, group, features)
            result = scaled_dot_product_attention(
                asking.transpose(1, 2).flatten(2, 3), keys, values, stack.mask, scale=scale
            )
            result = result.view(tiles, heads, -1, group, features).transpose(1, 2)
            results.append(result.reshape(-1, *query.shape[1:]))
        return (results[0] if len(results) == 1 else torch.cat(results)).index_select(0, layout.results)

    def _lay_out(self, like: torch.Tensor, group: int) -> _Layout:
        def sent(indices: Indices) -> torch.Tensor:
            return torch.from_numpy(indices).to(like.device)

        def stack_of(stack: Stack) -> _Stack:
            places = sent(stack.places)[:, None, :, None]
            keys = torch.arange(stack.keys.shape[1], device=like.device)
            hidden = (keys > places) | (places >= sent(stack.until)[:, None, None, :])
            mask = like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf).repeat_interleave(group, 2)
            return _Stack(sent(fed_as[stack.queries.ravel()]), sent(stack.keys.ravel()), mask)

        fed_as = np.argsort(self.order)
        queries = np.concatenate([stack.queries.ravel() for stack in self.tiles.stacks])
        # Padding sorts first.
        results = np.argsort(queries)[-len(self.order) :]
        stacks = list(map(stack_of, self.tiles.stacks))
        return _Layout(sent(self.tiles.slots[self.order]), stacks, sent(results[self.order]))


def install(network: PreTrainedModel) -> None:
    """Afterwards, the network must be called with `tiled=`, and with no mask and no cache."""
    AttentionInterface.register(_NAME, _attention)
    network.set_attn_implementation(_NAME)
    # An adapter may have copied layers, each with a config of its own.
    for module in network.modules():
        if isinstance(config := getattr(module, "config", None), PreTrainedConfig):
            config._attn_implementation = _NAME


def _attention(
    layer: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    tiled: TiledPass,
    scaling: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    # If a later transformers passes one of these options, ignoring it would silently give wrong numbers.
    if asked := [name for name in _UNSUPPORTED if options.get(name) is not None]:
        raise NotImplementedError(f"{type(layer).__name__} asks for {asked[0]}, which tiles do not offer")
    states = torch.cat([key, value]).permute(2, 0, 1, 3)
    return tiled.attend(layer, query[0].transpose(0, 1), states, scaling)[None], None
