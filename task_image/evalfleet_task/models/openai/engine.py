"""Asks an endpoint, a bounded number of requests at a time."""

import asyncio
import logging
import os
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from evalfleet_api.errors import PermanentError
from evalfleet_api.models import OpenAI
from evalfleet_task.models.base import Deliver, Pulse
from evalfleet_task.models.openai.protocol import Retry, read_refusal, read_success, request_body
from evalfleet_task.requests import Failure, Generated, GenerationRequest, Request

_BEAT_SECONDS = 0.25
_QUIET_SECONDS = 30
# A request that was sent again and has not failed for this long may be getting a long answer.
_TROUBLE_SECONDS = 10
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 30
_FORBIDDEN_BEFORE_STOPPING = 8
_MAX_RESPONSE_BYTES = 64 * 2**20

log = logging.getLogger(__name__)


class ChatEngine:
    def __init__(self, settings: OpenAI, peers: int) -> None:
        self.pulse = Pulse()
        self._settings = settings
        self._concurrency = max(1, settings.concurrency // peers)
        self._key = _read_key(settings.api_key_env)
        base = urlsplit(settings.base_url)
        self._url = base._replace(path=base.path.rstrip("/") + "/chat/completions").geturl()
        # Looked up once: aiohttp's trust_env would do it in a thread for every request.
        self._proxy = None if proxy_bypass(base.netloc) else getproxies().get(base.scheme)
        self._last_contact = 0.0
        self._trouble_until = 0.0
        self._statuses: Counter[int] = Counter()
        self._fatal: Exception | None = None

    def answer(self, requests: Sequence[Request], deliver: Deliver) -> None:
        self.pulse.extra = dict.fromkeys(("POST", "RECV", "FINISH", "FAIL"), 0)
        asyncio.run(self._answer(requests, deliver))
        if self._fatal is not None:
            raise self._fatal

    def close(self) -> None:
        """It has started nothing."""

    async def _answer(self, requests: Sequence[Request], deliver: Deliver) -> None:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=self._settings.timeout_seconds),
            headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
        ) as session:
            queue = iter(requests)
            count = min(self._concurrency, len(requests))
            workers = [asyncio.create_task(self._work(session, queue, deliver)) for _ in range(count)]
            beating = asyncio.create_task(self._beat())
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in (*workers, beating):
                    worker.cancel()
                await asyncio.gather(*workers, beating, return_exceptions=True)

    async def _beat(self) -> None:
        """A long answer and a hung endpoint look alike from here. timeoutSeconds tells them apart."""
        began, limit = time.monotonic(), self._settings.timeout_seconds
        note = f"no reply for over {_QUIET_SECONDS}s; timeoutSeconds lets a request take {limit:g}s"
        while True:
            self.pulse.steps += 1
            quiet = time.monotonic() - max(began, self._last_contact) > _QUIET_SECONDS
            self.pulse.note = note if quiet else None
            if time.monotonic() > self._trouble_until:
                self.pulse.trouble = None
            await asyncio.sleep(_BEAT_SECONDS)

    async def _work(self, session: aiohttp.ClientSession, queue: Iterator[Request], deliver: Deliver) -> None:
        for request in queue:
            assert isinstance(request, GenerationRequest)
            if self._fatal is not None:
                return
            try:
                reply = await self._ask(session, request)
            except (PermanentError, ConnectionError) as error:
                # Nothing more is sent, but the requests in flight are paid for, and may yet be answered.
                self._fatal = self._fatal or error
                return
            deliver([reply])
            self.pulse.extra["FAIL" if isinstance(reply, Failure) else "FINISH"] += 1
            if not isinstance(reply, Failure) or reply.kind == "rejected":
                self.pulse.trouble = None

    async def _ask(self, session: aiohttp.ClientSession, request: GenerationRequest) -> Generated | Failure:
        began = time.monotonic()
        reply = await self._send(session, request)
        for attempt in range(self._settings.retries):
            if not isinstance(reply, Retry) or self._fatal is not None:
                break
            pause = min(_FIRST_WAIT_SECONDS * 2**attempt, _LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1)
            pause = max(pause, reply.after_seconds)
            log.warning("%s; sending the request again in %.1f s", reply.message, pause)
            self._had_trouble(reply.message, pause)
            await asyncio.sleep(pause)
            self.pulse.resent += 1
            reply = await self._send(session, request)
        if not isinstance(reply, Retry):
            return reply
        if reply.unreachable and self._last_contact < began:
            # Otherwise every row in turn would wait out its retries.
            raise ConnectionError(f"{reply.message}; check baseURL, and that the server is up")
        self._had_trouble(reply.message, 0)
        return Failure(request.key, "error", reply.message)

    def _had_trouble(self, words: str, lasts: float) -> None:
        self.pulse.trouble = words
        self._trouble_until = max(self._trouble_until, time.monotonic() + lasts + _TROUBLE_SECONDS)

    async def _send(
        self, session: aiohttp.ClientSession, request: GenerationRequest
    ) -> Generated | Failure | Retry:
        body = request_body(self._settings.model, request)
        self.pulse.extra["POST"] += 1
        try:
            async with session.post(
                self._url, json=body, proxy=self._proxy, allow_redirects=False
            ) as response:
                self._last_contact = time.monotonic()
                data = await _read_bounded(response)
        except TimeoutError:
            self._had_trouble("a request timed out", self._settings.timeout_seconds)
            return Retry(f"no answer within timeoutSeconds ({self._settings.timeout_seconds:g})")
        except aiohttp.ClientError as error:
            unreachable = isinstance(error, aiohttp.ClientConnectorError)
            return Retry(self._without_key(str(error) or type(error).__name__), unreachable=unreachable)
        self.pulse.extra["RECV"] += 1
        self._statuses[response.status] += 1
        if response.status == 200:
            return read_success(request, data)
        text = self._without_key(data.decode(errors="replace"))
        reply = read_refusal(request, response.status, text, response.headers.get("Retry-After"))
        # A gateway's filter forbids single prompts, and a key without rights all of them.
        if self._statuses[403] >= _FORBIDDEN_BEFORE_STOPPING + self._concurrency and not self._statuses[200]:
            raise PermanentError(
                f"the endpoint answers {reply.message}; check that the key may use this model"
            )
        return reply

    def _without_key(self, text: str) -> str:
        """Some endpoints quote the key in their complaint about it."""
        return text.replace(self._key, "***") if self._key else text


async def _read_bounded(response: aiohttp.ClientResponse) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > _MAX_RESPONSE_BYTES:
            raise aiohttp.ClientPayloadError(f"the response is larger than {_MAX_RESPONSE_BYTES >> 20} MiB")
    return bytes(data)


def _read_key(variable: str | None) -> str | None:
    if variable is None:
        return None
    # A Secret made with `echo` ends in a newline, which no header may hold.
    key = os.environ.get(variable, "").strip()
    if not key:
        raise PermanentError(
            f"apiKeyEnv names {variable}, which is not set; export it, or on a cluster set it in pod.env"
        )
    if not (key.isascii() and key.isprintable()):
        raise PermanentError(f"the key in {variable} holds a line break or other stray character; remove it")
    return key
