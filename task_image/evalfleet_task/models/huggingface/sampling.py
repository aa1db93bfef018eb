"""Choose the next token of one row."""

import hashlib

import torch

from evalfleet_task.requests import GenerationRequest

# Colder is greedy in effect, and dividing by it could overflow.
_COLDEST = 1e-30


class Sampler:
    def __init__(self, request: GenerationRequest) -> None:
        self._request = request
        self._generator: torch.Generator | None = None

    def choose(self, logits: torch.Tensor) -> int:
        request = self._request
        if request.temperature == 0:
            return int(logits.argmax())
        scores = (logits.double() - logits.max()) / max(request.temperature, _COLDEST)
        if request.top_k is not None and request.top_k < len(scores):
            scores = scores.masked_fill(scores < scores.topk(request.top_k).values[-1], -torch.inf)
        if request.top_p is not None and request.top_p < 1:
            ranked, order = scores.softmax(-1).sort(descending=True, stable=True)
            scores[order[ranked.cumsum(-1) - ranked >= request.top_p]] = -torch.inf
        if self._generator is None:
            self._generator = torch.Generator(logits.device).manual_seed(_seed(request))
        # The Gumbel-max draw. The rounding that differs between batches changes it only at a near tie,
        # whereas it shifts a cumulative distribution by more than the width of most tokens.
        noise = torch.empty_like(scores).exponential_(generator=self._generator)
        return int((scores - noise.clamp_min(torch.finfo(noise.dtype).tiny).log()).argmax())


def _seed(request: GenerationRequest) -> int:
    if request.seed is None:
        return int.from_bytes(hashlib.sha256(request.key.encode()).digest()[:8])
    return request.seed % 2**64
