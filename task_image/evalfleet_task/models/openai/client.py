"""Seeing one request through to its reply: its turn under the limits, and its retries."""

import asyncio
import logging
import random
import ssl
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from evalfleet_api.endpoints import OpenAI
from evalfleet_api.errors import PermanentError
from evalfleet_task.models.openai.access import Access
from evalfleet_task.models.openai.likelihoods import Echo
from evalfleet_task.models.openai.limits import Limits
from evalfleet_task.models.openai.protocol import Problem, Retry, read_refusal
from evalfleet_task.reporting.collector import Pulse
from evalfleet_task.requests import Generated

_PATHS = {"Chat": "/chat/completions", "Completions": "/completions"}
_QUIET_SECONDS = 30
# A request that was sent again and has not failed for this long may be getting a long answer.
_TROUBLE_SECONDS = 10
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 30
# By then a limit for each minute has been reset.
_THROTTLED_SECONDS = 90
# A request that is still out when one sent this much later has been refused is being worked on.
_REFUSAL_SECONDS = 5
_FAILURES_TO_GO_BY = 8
_MAX_RESPONSE_BYTES = 64 * 2**20
# OpenAI's reasoning models say this of max_tokens.
_RENAME = "use 'max_completion_tokens' instead"

Result = TypeVar("Result", Generated, Echo)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call(Generic[Result]):
    body: dict[str, Any]
    read: Callable[[str], Result | Problem | Retry]
    # Its dataset's, for the counts.
    pulse: Pulse


class StoppedError(Exception):
    """Nothing more is sent, because of what happened to another request."""


class Client:
    def __init__(self, settings: OpenAI, base_url: str, access: Access, peers: int) -> None:
        self.concurrency = max(1, settings.concurrency // peers)
        self._settings = settings
        self._access = access
        base = urlsplit(base_url)
        self._url = base._replace(path=base.path.rstrip("/") + _PATHS[settings.api]).geturl()
        # Looked up once: aiohttp's trust_env would do it in a thread for every request.
        direct = settings.launch or proxy_bypass(base.netloc)
        self._proxy = None if direct else getproxies().get(base.scheme)
        self._last_contact = self._last_answer = self._busy_since = time.monotonic()
        self._limits = Limits(settings, peers, self._last_contact)
        # When each was sent, oldest first.
        self._in_flight: list[float] = []
        self._has_answered = False
        self._given_up = 0
        self._trouble: tuple[str | None, float] = (None, 0)
        self._statuses: Counter[int] = Counter()
        self._renames_max_tokens = False

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        self._turn, self._stopped = asyncio.Lock(), asyncio.Event()
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._access.trust or True),
            timeout=aiohttp.ClientTimeout(total=self._settings.timeout_seconds),
            headers=self._access.headers,
        ) as self._session:
            yield

    def stop(self) -> None:
        """The requests in flight are paid for, and may yet be answered."""
        self._stopped.set()

    @property
    def trouble(self) -> str | None:
        words, until = self._trouble
        return words if time.monotonic() < until else None

    @property
    def note(self) -> str | None:
        """A long answer and a hung endpoint look alike from here. timeoutSeconds tells them apart."""
        now, limit = time.monotonic(), self._settings.timeout_seconds
        if self._in_flight and now - max(self._last_contact, self._busy_since) > _QUIET_SECONDS:
            return f"no reply for over {_QUIET_SECONDS}s; timeoutSeconds lets a request take {limit:g}s"
        if self._turn.locked() and now - self._last_contact > _QUIET_SECONDS:
            return "waiting for the rate limit"
        return None

    async def ask(self, call: Call[Result]) -> Result | Problem:
        """Raises PermanentError or ConnectionError where every other request would fare the same."""
        began, faults = time.monotonic(), 0
        for tries in count():
            tried_at = time.monotonic()
            reply = await self._send_in_turn(call, again=tries > 0)
            if not isinstance(reply, Retry):
                if not isinstance(reply, Problem) or reply.kind == "rejected":
                    self._trouble = (None, 0)
                return reply
            faults += not reply.throttled or self._is_shut_out(tried_at)
            # An endpoint that has only ever failed is not worth hours of pauses.
            hopeless = not self._has_answered and self._given_up >= _FAILURES_TO_GO_BY + self.concurrency
            if faults > (0 if hopeless else self._settings.retries):
                break
            pause = min(_FIRST_WAIT_SECONDS * 2 ** min(tries, 16), _LONGEST_WAIT_SECONDS)
            pause = max(pause * random.uniform(0.5, 1), reply.after_seconds)
            log.warning("%s; sending the request again in %.1f s", reply.message, pause)
            self._had_trouble(reply.message, pause)
            await self._sleep(pause)
        assert isinstance(reply, Retry)
        if reply.unreachable and self._last_contact < began:
            # Otherwise every row in turn would wait out its retries.
            raise ConnectionError(f"{reply.message}; check baseURL, and that the server is up")
        self._had_trouble(reply.message, 0)
        self._given_up += 1
        return Problem("error", reply.message)

    def _is_shut_out(self, tried_at: float) -> bool:
        """For as long as the endpoint takes others, a throttled request only has to wait for its turn."""
        if self._in_flight and tried_at - self._in_flight[0] > _REFUSAL_SECONDS:
            return False
        return time.monotonic() - self._last_answer >= _THROTTLED_SECONDS

    def _had_trouble(self, words: str, lasts: float) -> None:
        self._trouble = (words, max(self._trouble[1], time.monotonic() + lasts + _TROUBLE_SECONDS))

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopped.wait()

    async def _send_in_turn(self, call: Call[Result], *, again: bool) -> Result | Problem | Retry:
        body = {**(self._settings.extra_body or {}), "model": self._settings.model, **call.body}
        size = self._limits.measure(body.get("messages") or body["prompt"])
        if words := self._limits.objection(size, body["max_tokens"]):
            return Problem("error", words)
        async with self._turn:
            charged = self._limits.prompt_tokens(size)
            tokens = charged + body["max_tokens"]
            while not self._stopped.is_set() and (wait := self._limits.due(tokens) - time.monotonic()) > 0:
                await self._sleep(wait)
            if self._stopped.is_set():
                raise StoppedError
            self._limits.spend(tokens, time.monotonic())
        if self._renames_max_tokens:
            body["max_completion_tokens"] = body.pop("max_tokens")
        call.pulse.resent += again
        reply = await self._send(call, body)
        if isinstance(reply, Retry):
            # A rate limit is the account's, and not this request's.
            self._limits.hold(time.monotonic() + reply.after_seconds * reply.throttled)
        elif not isinstance(reply, Problem):
            self._last_answer, self._has_answered = time.monotonic(), True
            self._limits.learn(size, charged, reply.prompt_tokens or 0)
        elif _RENAME in reply.message.lower() and "max_tokens" in body:
            self._renames_max_tokens = True
            return await self._send_in_turn(call, again=True)
        return reply

    async def _send(self, call: Call[Result], body: dict[str, Any]) -> Result | Problem | Retry:
        call.pulse.extra["POST"] += 1
        sent_at = time.monotonic()
        self._busy_since = self._busy_since if self._in_flight else sent_at
        self._in_flight.append(sent_at)
        try:
            async with self._session.post(
                self._url, json=body, proxy=self._proxy, allow_redirects=False
            ) as response:
                self._last_contact = time.monotonic()
                data = await _read_bounded(response)
        except TimeoutError:
            self._had_trouble("a request timed out", self._settings.timeout_seconds)
            return Retry(f"no answer within timeoutSeconds ({self._settings.timeout_seconds:g})")
        except ssl.SSLCertVerificationError as error:
            raise PermanentError(f"{error}; for a private authority, set caFile") from None
        except aiohttp.ClientError as error:
            words = self._access.without_keys(str(error) or type(error).__name__)
            return Retry(words, unreachable=isinstance(error, aiohttp.ClientConnectorError))
        finally:
            self._in_flight.remove(sent_at)
        call.pulse.extra["RECV"] += 1
        self._statuses[response.status] += 1
        text, hide = data.decode(errors="replace"), self._access.without_keys
        if response.status == 200:
            return call.read(hide(text, is_answer=True))
        reply = read_refusal(response.status, text, response.headers.get("Retry-After"), hide)
        # A gateway's filter forbids single prompts, and a key without rights all of them.
        if self._statuses[403] >= _FAILURES_TO_GO_BY + self.concurrency and not self._statuses[200]:
            raise PermanentError(
                f"the endpoint answers {reply.message}; check that the key may use this model"
            )
        return reply


async def _read_bounded(response: aiohttp.ClientResponse) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > _MAX_RESPONSE_BYTES:
            raise aiohttp.ClientPayloadError(f"the response is larger than {_MAX_RESPONSE_BYTES >> 20} MiB")
    return bytes(data)
