"""Forward passes, and the cache between them: with shared prefixes, or as a plain rectangle."""

import inspect
import logging
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from transformers import Cache, DynamicLayer, PreTrainedModel

from evalfleet_task.models.huggingface import architectures, scheduling
from evalfleet_task.models.huggingface.jobs import Job, Scoring
from evalfleet_task.models.huggingface.scheduling import Budget, Feed, Placed

logger = logging.getLogger(__name__)

# Calls the model with `input_ids` and keyword arguments.
Forward = Callable[..., Any]


class Batch(Protocol):
    running: list[Job]

    def order(self, jobs: list[Job]) -> list[Job]:
        """The order in which they should wait."""

    def step(self, waiting: deque[Job]) -> list[torch.Tensor]:
        """Move jobs that fit from `waiting` to `running`, and give the logits that each running job reads."""

    def release(self, finished: Collection[Job]) -> None: ...


@dataclass
class _Cursor:
    """Where the tokens of the current pass go in the cache, and how much of it is in use."""

    slots: torch.Tensor
    width: int


class _SlotLayer(DynamicLayer):
    """One layer's keys and values, written in place at the cursor."""

    def __init__(self, cursor: _Cursor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._cursor = cursor

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys = self._written(self.keys, key_states)
        self.values = self._written(self.values, value_states)
        return self.keys[:, :, : self._cursor.width], self.values[:, :, : self._cursor.width]

    def _written(self, store: torch.Tensor | None, states: torch.Tensor) -> torch.Tensor:
        if store is None:
            store = states[:, :, :0]
        width = self._cursor.width
        if store.shape[2] < width:
            # Zeros, because a masked NaN would still spoil the sum.
            store = torch.nn.functional.pad(store, (0, 0, 0, width + width // 4 - store.shape[2]))
        return store.index_copy_(2, self._cursor.slots.to(store.device), states)


class SharedBatch:
    """Runs the steps of `scheduling.plan_shared_step`. Rows leave and join at any step."""

    def __init__(self, network: PreTrainedModel, forward: Forward, budget: Budget) -> None:
        self.running: list[Job] = []
        self._device, self._dtype = network.device, network.dtype
        self._forward = forward
        self._budget = budget
        self._paths: dict[Job, list[int]] = {}
        self._latest = Placed([], [])
        self._cursor = _Cursor(torch.empty(0), 0)
        self._cache = Cache(
            layers=[_SlotLayer(self._cursor) for _ in range(network.config.num_hidden_layers)]
        )

    def order(self, jobs: list[Job]) -> list[Job]:
        return sorted(jobs, key=lambda job: job.tokens)

    def step(self, waiting: deque[Job]) -> list[torch.Tensor]:
        placed = [(job, self._paths[job]) for job in self.running]
        step = scheduling.plan_shared_step(placed, self._latest, waiting, self._budget)
        self.running += [waiting.popleft() for _ in step.paths[len(placed) :]]
        self._paths = dict(zip(self.running, step.paths, strict=True))
        self._latest = step.latest

        reads = [path[-job.reads :] for job, path in self._paths.items()]
        wanted = set().union(*reads)
        visible, positions = self._layout(step.paths)
        logits: dict[int, torch.Tensor] = {}
        for start in range(0, len(step.feeds), self._budget.fed):
            logits |= self._feed(step.feeds[start : start + self._budget.fed], wanted, visible, positions)
        return [torch.stack([logits[slot] for slot in slots]) for slots in reads]

    def release(self, finished: Collection[Job]) -> None:
        self.running = [job for job in self.running if job not in finished]

    def _layout(self, paths: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """Which slots are on each row's path, and the position of each slot's token."""
        width = max(map(max, paths)) + 1
        visible = torch.zeros(len(paths), width, dtype=torch.bool)
        positions = torch.zeros(width, dtype=torch.long)
        for row, path in enumerate(paths):
            slots = torch.tensor(path)
            visible[row, slots] = True
            positions[slots] = torch.arange(len(path))
        return visible.to(self._device), positions.to(self._device)

    def _feed(
        self, feeds: list[Feed], wanted: set[int], visible: torch.Tensor, positions: torch.Tensor
    ) -> dict[int, torch.Tensor]:
        """One forward pass. Gives the logits at those of its slots that are wanted."""
        # Order means nothing within a pass, and logits can be limited to the last tokens.
        feeds = sorted(feeds, key=lambda feed: feed.slot in wanted)
        read = [feed.slot for feed in feeds if feed.slot in wanted]
        tokens, places, slots, rows = torch.tensor(feeds, device=self._device).T.contiguous()
        seen = visible[rows] & (positions <= places[:, None])
        mask = torch.zeros_like(seen, dtype=self._dtype).masked_fill_(~seen, -torch.inf)
        self._cursor.slots, self._cursor.width = slots, len(positions)
        output = self._forward(
            tokens[None],
            position_ids=places[None],
            attention_mask=mask[None, None],
            cache=self._cache,
            use_cache=True,
            logits_to_keep=max(1, len(read)),
        )
        return dict(zip(read, output.logits[0], strict=True)) if read else {}


class PlainBatch:
    """One row for each sequence, padded on the left if the model allows. Rows leave, but none joins."""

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
        self._width = 0

    def order(self, jobs: list[Job]) -> list[Job]:
        return sorted(jobs, key=lambda job: len(job.tokens), reverse=True)

    def step(self, waiting: deque[Job]) -> list[torch.Tensor]:
        if not self.running:
            size = scheduling.plain_batch_size(waiting, self._budget, pads=self._pads)
            self.running = [waiting.popleft() for _ in range(size)]
        if self._width == self._rope_switch:
            self._cache = None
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
        # Not every model counts on from its cache by itself.
        if self._pads or self._cache is not None:
            options |= self._places(tokens.shape[1])
        output = self._forward(tokens, **{name: options[name] for name in options if name in self._accepted})
        # With no cache, the whole text is fed at every step.
        cache = getattr(output, "cache", None)
        self._cache = cache if self._caches and isinstance(cache, Cache) else None
        return [logits[-job.reads :] for job, logits in zip(self.running, output.logits, strict=True)]

    def release(self, finished: Collection[Job]) -> None:
        kept = [row for row, job in enumerate(self.running) if job not in finished]
        if not kept:
            self._cache = None
        elif self._cache is not None and len(kept) < len(self.running):
            self._cache.reorder_cache(torch.LongTensor(kept))
        self.running = [self.running[row] for row in kept]

    def _places(self, fed: int) -> dict[str, torch.Tensor]:
        pads = torch.tensor([self._width - len(job.tokens) for job in self.running], device=self._device)
        positions = torch.arange(self._width, device=self._device) - pads[:, None]
        places = {"position_ids": positions[:, -fed:].clamp_min(0)}
        return places | {"attention_mask": (positions >= 0).long()} if self._pads else places


@torch.inference_mode()
def cache_is_faithful(network: PreTrainedModel, text: list[int]) -> bool:
    """Whether steps from the cache, with a row leaving on the way, predict what a whole pass does."""

    def next_token(*, caches: bool) -> torch.Tensor:
        batch = PlainBatch(network, network, Budget(2, 1024, 1024), pads=False, caches=caches)
        leaves, stays = Scoring(text[1:-1]), Scoring(text[:-2])
        for job in (leaves, stays):
            job.reads, job.growth = 1, 2
        batch.step(deque([leaves, stays]))
        batch.release({leaves})
        for token in text[-2:]:
            stays.tokens.append(token)
            [logits] = batch.step(deque())
        return logits.float().softmax(-1)

    try:
        distance = (next_token(caches=True) - next_token(caches=False)).abs().sum() / 2
    except Exception:  # If the cache is not the cause, the first request will raise it again.
        logger.debug("The trial of the model's cache failed", exc_info=True)
        return False
    return bool(distance < (1e-3 if network.dtype == torch.float32 else 0.1))
