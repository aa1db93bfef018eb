"""Samples the next token of many rows at once."""

import hashlib
import math
from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

import torch

from evalfleet_store.requests import GenerationRequest

# A lower temperature is greedy in effect, and dividing by it could overflow.
_MIN_DIVISOR = 1e-30


class Sampling(NamedTuple):
    temperature: float
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None


def seed_of(request: GenerationRequest, place: int) -> int:
    """Each token has its own seed, so that a generation can be resumed at any point."""
    source = request.key if request.seed is None else request.seed
    return int.from_bytes(hashlib.blake2b(f"{source} {place}".encode(), digest_size=8).digest())


def penalised(logits: torch.Tensor, penalty: float, seen: Sequence[Collection[int]]) -> torch.Tensor:
    """Makes each row's `seen` tokens less likely, in float32 as transformers does."""
    sizes = torch.tensor(list(map(len, seen)))
    rows = torch.arange(len(seen)).repeat_interleave(sizes).to(logits.device)
    tokens = torch.tensor(list(chain.from_iterable(seen)), device=logits.device)
    scores = logits.to(torch.float32, copy=True)
    # A head may be narrower than the embeddings.
    known = tokens < scores.shape[1]
    cells = rows[known], tokens[known]
    before, factor = scores[cells], max(penalty, _MIN_DIVISOR)
    scores[cells] = torch.where(before < 0, before * factor, before / factor)
    return scores


def draw(logits: torch.Tensor, sampling: Sampling, seeds: Sequence[int]) -> torch.Tensor:
    """Samples a token for each row. It depends only on that row's logits and seed."""
    scores = logits.to(torch.float64, copy=True).sub_(logits.amax(-1, keepdim=True))
    scores /= max(sampling.temperature, _MIN_DIVISOR)
    if sampling.top_k is not None and sampling.top_k < scores.shape[1]:
        scores.masked_fill_(logits < logits.topk(sampling.top_k).values[:, -1:], -torch.inf)
    if sampling.top_p is not None and sampling.top_p < 1:
        order = logits.argsort(descending=True, stable=True)
        ranked = scores.softmax(-1).gather(1, order)
        beyond = ranked.cumsum(-1).sub_(ranked) >= sampling.top_p
        scores.masked_fill_(torch.empty_like(beyond).scatter_(1, order, beyond), -torch.inf)
    if sampling.min_p:
        # The likeliest token's score is 0.
        scores.masked_fill_(scores < math.log(sampling.min_p), -torch.inf)
    # Gumbel-max sampling. Rounding differences between batches change its result only at a near tie, whereas
    # they shift a cumulative distribution by more than the probability of most tokens.
    noise, generator = torch.empty_like(scores), torch.Generator(logits.device)
    for row, seed in zip(noise, seeds, strict=True):
        row.exponential_(generator=generator.manual_seed(seed))
    return scores.sub_(noise.clamp_min_(torch.finfo(noise.dtype).tiny).log_()).argmax(-1)
