"""The calls that a request takes. Most take one."""

import asyncio
from functools import partial

from evalfleet_task.models.openai import likelihoods
from evalfleet_task.models.openai.client import Call, Client
from evalfleet_task.models.openai.likelihoods import NO_ECHO, Echo
from evalfleet_task.models.openai.protocol import Problem, generation_body, may_send_stops, read_generation
from evalfleet_task.reporting.collector import Pulse
from evalfleet_task.requests import (
    Failure,
    Generated,
    GenerationRequest,
    Likelihood,
    LikelihoodRequest,
    Reply,
    Request,
)

_NO_ECHOES_BEFORE_GIVING_UP = 8


class Asker:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._thinks = False
        self._echoes = False
        self._no_echoes = 0
        # The latest contexts that were asked alone. A row's choices come one after another.
        self._contexts: dict[str, asyncio.Task[Echo | Problem]] = {}

    async def ask(self, request: Request, pulse: Pulse) -> Reply:
        if isinstance(request, GenerationRequest):
            reply: Reply | Problem = await self._generate(request, pulse)
        else:
            reply = await self._score(request, pulse)
        return Failure(request.key, reply.kind, reply.message) if isinstance(reply, Problem) else reply

    async def _generate(self, request: GenerationRequest, pulse: Pulse) -> Generated | Problem:
        may_think = request.reasoning != "Never"
        stops = bool(request.stop) and may_send_stops(request) and not (may_think and self._thinks)
        reply = await self._write(request, pulse, stops=stops)
        if stops and may_think and isinstance(reply, Generated):
            # The server may have stopped inside the thinking, or at a blank line before or after it.
            doubtful = reply.reasoning is not None or any(stop.isspace() for stop in request.stop)
            if doubtful and reply.finish_reason == "stop" and not reply.text.strip():
                reply = await self._write(request, pulse, stops=False)
            self._thinks |= isinstance(reply, Generated) and reply.reasoning is not None
        return reply

    async def _write(self, request: GenerationRequest, pulse: Pulse, *, stops: bool) -> Generated | Problem:
        body = generation_body(request, stops=stops)
        return await self._client.ask(Call(body, partial(read_generation, request), pulse))

    async def _score(self, request: LikelihoodRequest, pulse: Pulse) -> Likelihood | Failure | Problem:
        whole = await self._echo(request.context + request.continuation, pulse)
        if isinstance(whole, Problem):
            return whole
        seam = likelihoods.evident_seam(request, whole)
        if seam is None:
            context = await self._context(request.context, pulse)
            if isinstance(context, Problem):
                return context
            seam = likelihoods.first_difference(context, whole)
        return likelihoods.score(request, whole, seam)

    async def _context(self, text: str, pulse: Pulse) -> Echo | Problem:
        if text not in self._contexts:
            if len(self._contexts) > self._client.concurrency:
                del self._contexts[next(iter(self._contexts))]
            self._contexts[text] = asyncio.create_task(self._echo(text, pulse))
        return await self._contexts[text]

    async def _echo(self, text: str, pulse: Pulse) -> Echo | Problem:
        if self._no_echoes >= _NO_ECHOES_BEFORE_GIVING_UP and not self._echoes:
            return NO_ECHO
        call = Call(likelihoods.echo_body(text), partial(likelihoods.read_echo, text), pulse)
        reply = await self._client.ask(call)
        self._echoes |= isinstance(reply, Echo)
        self._no_echoes += reply is NO_ECHO
        return reply
