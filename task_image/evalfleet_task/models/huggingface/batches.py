"""Runs forward passes and keeps the cache between them, with shared prefixes or as a plain rectangle."""

import inspect
import logging
from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import starmap
from typing import Any, Protocol

import numpy as np
import torch
from transformers import Cache, PreTrainedModel

from evalfleet_task.models.huggingface import architectures, sizing, tiles
from evalfleet_task.models.huggingface.attention import SlotCache, TiledPass
from evalfleet_task.models.huggingface.jobs import Job, Scoring
from evalfleet_task.models.huggingface.reading import Logits
from evalfleet_task.models.huggingface.sizing import Budget
from evalfleet_task.models.huggingface.tree import Tree

log = logging.getLogger(__name__)

# Calls the model with `input_ids` and keyword arguments.
Forward = Callable[..., Any]


class Batch(Protocol):
    @property
    def running(self) -> list[Job]: ...

    def order(self, jobs: list[Job]) -> list[Job]:
        """The order in which the jobs should be queued."""

    def step(self, waiting: deque[Job]) -> Logits:
        """Moves jobs that fit from `waiting` to `running`, and returns the logits that each job needs."""

    def release(self, finished: Collection[Job]) -> None: ...


class SharedBatch:
    """Runs the steps of a `Tree`. Needs `attention.install`. Rows may leave and join at any step."""

    def __init__(self, network: PreTrainedModel, forward: Forward, budget: Budget) -> None:
        self._device = network.device
        self._forward = forward
        self._budget = budget
        self._layers: int = network.config.num_hidden_layers
        self._tree: Tree[Job] = Tree(budget)
        self._cache = SlotCache(budget.held)

    @property
    def running(self) -> list[Job]:
        return self._tree.rows

    def order(self, jobs: list[Job]) -> list[Job]:
        return sorted(jobs, key=lambda job: job.tokens)

    def step(self, waiting: deque[Job]) -> Logits:
        step = self._tree.step(waiting)
        self._cache.size = self._tree.size
        reads = [self._tree.slots(job)[-job.reads :] for job in self.running]
        wanted = list(set().union(*reads))
        passes = [(each, np.isin(each.slots, wanted)) for each in tiles.passes(step, self._budget)]
        read = np.concatenate([each.slots[is_read] for each, is_read in passes])
        line_of = {slot: line for line, slot in enumerate(read.tolist())}
        return Logits(starmap(self._feed, passes), [[line_of[slot] for slot in slots] for slots in reads])

    def release(self, finished: Collection[Job]) -> None:
        self._tree.release(finished)

    def _feed(self, each: tiles.Pass, is_read: np.ndarray) -> torch.Tensor:
        """Runs one forward pass, and returns the logits of the tokens that are read."""
        # Order is free within a pass, so the tokens to read go last, where logits_to_keep selects them.
        order, count = np.argsort(is_read, stable=True), int(is_read.sum())
        fed = torch.from_numpy(np.stack([each.tokens[order], each.positions[order]])).to(self._device)
        tiled = TiledPass(each, order, self._cache)
        output = self._forward(
            fed[:1], position_ids=fed[1:], tiled=tiled, use_cache=False, logits_to_keep=max(1, count)
        )
        # A layer with its own attention would let rows see each other, and nothing else would reveal it.
        if tiled.layers_served != self._layers:
            raise RuntimeError(f"{tiled.layers_served} of the model's {self._layers} layers used the tiles")
        logits: torch.Tensor = output.logits[0, :count]
        return logits


class PlainBatch:
    """One row for each sequence, left-padded if the model allows. Rows may leave, but none can join."""

    def __init__(
        self, network: PreTrainedModel, forward: Forward, budget: Budget, *, pads: bool, caches: bool
    ) -> None:
        self.running: list[Job] = []
        self._device = network.device
        self._forward = forward
        self._budget = budget
        self._pads = pads
        self._accepted = inspect.signature(network.forward).parameters
        self._caches = caches and "cache" in self._accepted
        self._rope_switch = architectures.rope_switch(network.config)
        self._cache: Cache | None = None
        # The cache's rows that are still needed, or None for all.
        self._kept: list[int] | None = None
        self._width = 0

    def order(self, jobs: list[Job]) -> list[Job]:
        return sorted(jobs, key=lambda job: len(job.tokens), reverse=True)

    def step(self, waiting: deque[Job]) -> Logits:
        if not self.running:
            size = sizing.plain_batch_size(waiting, self._budget, pads=self._pads)
            self.running = [waiting.popleft() for _ in range(size)]
        if (
            self._pads
            and self._caches
            and len(self.running) == 1
            and self.running[0].reads > self._budget.fed
        ):
            return Logits(self._feed_in_pieces(self.running[0]), [range(self.running[0].reads)])
        if self._width == self._rope_switch:
            self._cache = None
        if self._cache is not None and self._kept is not None:
            # This can run out of memory, so it is done here instead of in `release`.
            self._cache.reorder_cache(torch.LongTensor(self._kept))
        self._kept = None
        if self._cache is None:
            self._width = max(len(job.tokens) for job in self.running)
            rows = [[0] * (self._width - len(job.tokens)) + job.tokens for job in self.running]
        else:
            self._width += 1
            rows = [job.tokens[-1:] for job in self.running]
        tokens = torch.tensor(rows, device=self._device)

        options: dict[str, Any] = {
            "cache": self._cache,
            "use_cache": self._caches
            and (self._cache is not None or any(job.growth for job in self.running)),
            "logits_to_keep": max(job.reads for job in self.running),
        }
        # Not every model derives the positions from its cache.
        if self._pads or self._cache is not None:
            options |= self._position_inputs(tokens.shape[1])
        output = self._feed(tokens, options)
        # With no cache, the whole text is fed at every step.
        cache = getattr(output, "cache", None)
        self._cache = cache if self._caches and isinstance(cache, Cache) else None
        # Not every model can limit its logits.
        table = output.logits[:, -options["logits_to_keep"] :]
        kept = table.shape[1]
        lines = [range(row * kept - job.reads, row * kept) for row, job in enumerate(self.running, 1)]
        return Logits([table.flatten(0, 1)], lines)

    def release(self, finished: Collection[Job]) -> None:
        kept = [row for row, job in enumerate(self.running) if job not in finished]
        if not kept:
            self._cache = None
        elif len(kept) < len(self.running):
            self._kept = kept
        self.running = [self.running[row] for row in kept]

    def _feed(self, tokens: torch.Tensor, options: dict[str, Any]) -> Any:
        return self._forward(tokens, **{name: options[name] for name in options if name in self._accepted})

    def _feed_in_pieces(self, job: Job) -> Iterator[torch.Tensor]:
        """The logits of a long continuation would not fit in memory together.

        Only the listed architectures are known to take several tokens on top of a cache.
        """
        cache, first_read = None, len(job.tokens) - job.reads
        for start in range(0, len(job.tokens), self._budget.fed):
            piece = job.tokens[start : start + self._budget.fed]
            end = start + len(piece)
            read = end - max(start, first_read)
            positions = torch.arange(end, device=self._device)[None]
            options: dict[str, Any] = {"cache": cache, "use_cache": True, "logits_to_keep": max(1, read)}
            options |= {"position_ids": positions[:, start:], "attention_mask": torch.ones_like(positions)}
            output = self._feed(torch.tensor([piece], device=self._device), options)
            cache = output.cache
            if read > 0:
                yield output.logits[0, -read:]
            del output

    def _position_inputs(self, fed: int) -> dict[str, torch.Tensor]:
        pads = torch.tensor([self._width - len(job.tokens) for job in self.running], device=self._device)
        positions = torch.arange(self._width, device=self._device) - pads[:, None]
        places = {"position_ids": positions[:, -fed:].clamp_min(0)}
        return places | {"attention_mask": (positions >= 0).long()} if self._pads else places


@torch.inference_mode()
def cache_is_correct(network: PreTrainedModel, text: list[int]) -> bool:
    """Whether cached steps, with one row leaving midway, predict the same as a full forward pass."""

    def next_token(*, caches: bool) -> torch.Tensor:
        batch = PlainBatch(network, network, Budget(2, 1024, 1024), pads=False, caches=caches)
        leaves, stays = Scoring(text[1:-1]), Scoring(text[:-2])
        for job in (leaves, stays):
            job.reads, job.growth = 1, 2
        batch.step(deque([leaves, stays]))
        batch.release({leaves})
        for token in text[-2:]:
            stays.tokens.append(token)
            [logits] = batch.step(deque()).tables
        return logits.float().softmax(-1)

    try:
        distance = (next_token(caches=True) - next_token(caches=False)).abs().sum() / 2
    except Exception:  # If the cache is not the cause, the first request raises it again.
        log.debug("The trial of the model's cache failed", exc_info=True)
        return False
    return bool(distance < (1e-3 if network.dtype == torch.float32 else 0.1))
