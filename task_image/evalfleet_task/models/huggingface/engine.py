"""The loop that answers requests, one forward step at a time."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import torch
from transformers import PreTrainedModel

from evalfleet_store.requests import Answer, Failure, LikelihoodRequest, Reply, Request
from evalfleet_task.models.base import RequestGroup, Source
from evalfleet_task.models.huggingface import architectures, attention, faults, reading
from evalfleet_task.models.huggingface.architectures import Batching
from evalfleet_task.models.huggingface.batches import Batch, PlainBatch, SharedBatch, cache_is_faithful
from evalfleet_task.models.huggingface.jobs import Bounds, Job, make_jobs
from evalfleet_task.models.huggingface.sizing import ALONE, Budget
from evalfleet_task.models.huggingface.tokens import Tokenizer
from evalfleet_task.reporting.collector import Pulse

log = logging.getLogger(__name__)

# Tokenising a whole shard first would take gigabytes, and hold back the first answer for minutes.
REQUESTS_AT_ONCE = 4096
_TRIAL_TEXT = "She packed a map, a lamp and a rope, and at dawn she set out for the"
_NOT_FINITE = "the model's output is NaN or infinite; try another dtype, such as float32 or bfloat16"
_OUT_OF_MEMORY = "out of memory with this request alone; shorten it, or give the model more memory or GPUs"

# The groups that wait for each key. A key that several ask for is computed once.
_Askers = dict[str, list[RequestGroup]]


@dataclass
class _Outcome:
    replies: list[Reply] = field(default_factory=list)
    not_finite: list[Job] = field(default_factory=list)
    out_of_memory: bool = False


class HuggingFaceEngine:
    def __init__(
        self, network: PreTrainedModel, tokenizer: Tokenizer, bounds: Bounds, budget: Budget
    ) -> None:
        self.network = network
        # A checkpoint's own class may call itself a Llama, and treat masks and positions as it likes.
        is_known = type(network).__module__.startswith("transformers.")
        self.batching = architectures.batching(network.config) if is_known else Batching.EQUAL
        if self.batching is Batching.SHARED:
            attention.install(network)
        elif self.batching is Batching.EQUAL:
            [text] = tokenizer.encode_prompts([_TRIAL_TEXT])
            if not cache_is_faithful(network, text[: bounds.window]):
                self.batching = Batching.UNCACHED
        # Each run starts from this budget, since one dataset's long prompts say nothing about the next.
        self.budget = budget
        # This count includes padding.
        self.tokens_fed = 0
        self._pulse = Pulse()
        self._tokenizer = tokenizer
        self._bounds = bounds

    def run(self, source: Source) -> None:
        began, fed = time.monotonic(), self.tokens_fed
        askers: _Askers = {}
        for replies in self._replies(partial(self._take, source, askers)):
            by_group: dict[RequestGroup, list[Reply]] = defaultdict(list)
            for reply in replies:
                for group in askers.pop(reply.key):
                    by_group[group].append(reply)
            for group, own in by_group.items():
                group.enter()
                group.deliver(own)
        log.info("Fed %s tokens in %.1f s", f"{self.tokens_fed - fed:,}", time.monotonic() - began)

    def close(self) -> None:
        """The weights are freed when the process ends."""

    def _take(self, source: Source, askers: _Askers) -> list[Request]:
        """The requests of as many groups as are tokenised together, less those that are in flight."""
        requests: list[Request] = []
        while len(requests) < REQUESTS_AT_ONCE and (group := source()):
            group.enter()
            self._pulse = group.pulse
            for request in group.requests:
                if request.key not in askers:
                    requests.append(request)
                askers.setdefault(request.key, []).append(group)
        return requests

    def _replies(self, take: Callable[[], list[Request]]) -> Iterator[Sequence[Reply]]:
        unread: deque[Request] = deque()
        waiting: deque[Job] = deque()
        budget = self.budget
        batch = self._new_batch(budget)
        while True:
            # No row can join a running rectangle, so new requests gather in the source until it ends.
            if not waiting and (self.batching is Batching.SHARED or not batch.running):
                unread = unread or deque(sorted(take(), key=_text))
                if unread:
                    some = [unread.popleft() for _ in range(min(len(unread), REQUESTS_AT_ONCE))]
                    jobs, rejections = make_jobs(some, self._tokenizer, self._bounds)
                    waiting.extend(batch.order(jobs))
                    yield rejections
                    continue
                if not batch.running:
                    return
            outcome = _step(batch, waiting)
            yield outcome.replies
            if not (outcome.not_finite or outcome.out_of_memory):
                continue

            # A NaN spreads through the cache to other rows, and an aborted pass leaves it half written.
            suspects, others = outcome.not_finite, batch.running
            if outcome.out_of_memory:
                if len(others) == 1 or budget.halved() == budget:
                    suspects, others = others, []
                budget = budget.halved()
                log.warning("Out of memory; going on with %s", budget)
            waiting.extendleft(reversed(others))
            # Free the batch's cache first.
            del batch
            for job in suspects:
                replies = self._run_alone(job)
                if outcome.out_of_memory and isinstance(replies[0], Failure):
                    # The request was too large, so the budget need not shrink.
                    budget = self.budget
                yield replies
            batch = self._new_batch(budget)

    def _run_alone(self, job: Job) -> Sequence[Reply]:
        """Retries a job alone. Only a job that fails alone is reported as failed."""
        batch, waiting = self._new_batch(ALONE), deque([job])
        while True:
            outcome = _step(batch, waiting)
            if outcome.replies:
                return outcome.replies
            if outcome.not_finite or outcome.out_of_memory:
                message = _OUT_OF_MEMORY if outcome.out_of_memory else _NOT_FINITE
                return [Failure(key, "error", message) for key in job.keys]

    def _new_batch(self, budget: Budget) -> Batch:
        if self.batching is Batching.SHARED:
            return SharedBatch(self.network, self._forward, budget)
        pads, caches = self.batching is Batching.PADDED, self.batching is not Batching.UNCACHED
        return PlainBatch(self.network, self._forward, budget, pads=pads, caches=caches)

    def _forward(self, tokens: torch.Tensor, **options: Any) -> Any:
        self.tokens_fed += tokens.numel()
        self._pulse.steps += 1
        return self.network(input_ids=tokens, return_dict=True, **options)


@torch.inference_mode()
def _step(batch: Batch, waiting: deque[Job]) -> _Outcome:
    """Finished and failed jobs leave the batch. If memory runs out, no job changes."""
    try:
        logits = batch.step(waiting)
        running = batch.running
        scores, tokens = reading.read(running, logits)
    except (RuntimeError, MemoryError) as error:
        if not faults.is_out_of_memory(error):
            raise
        return _Outcome(out_of_memory=True)
    answers: dict[Job, list[Answer]] = {job: job.answers(scored) for job, scored in scores.items()}
    answers |= {job: job.advance(token) for job, token in tokens.items()}
    batch.release({job for job in running if job not in answers or answers[job]})
    return _Outcome(list(chain(*answers.values())), [job for job in running if job not in answers])


def _text(request: Request) -> str:
    """A sort key that keeps requests with a common prefix together."""
    return request.context if isinstance(request, LikelihoodRequest) else str(request.prompt)
