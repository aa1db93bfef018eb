"""Serves /metrics from the event loop, since prometheus-client's own thread would race the caches."""

import asyncio
import logging
import re
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import web

from evalfleet.control.monitoring.access import Port
from evalfleet_api.errors import PermanentError

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BEARER = re.compile(r"(?i:Bearer) +([!-~]+)")
_REFUSALS = {
    HTTPStatus.UNAUTHORIZED: "send a valid bearer token",
    HTTPStatus.FORBIDDEN: "this token's owner may not get /metrics; list it in the chart's metrics.readers",
    HTTPStatus.SERVICE_UNAVAILABLE: "the token cannot be checked; evalfleet's log says why",
}

log = logging.getLogger(__name__)


def listen(host: str | None, port: int) -> socket.socket:
    """Binds early, so that a port in use is reported before any work. No host means every address."""
    host = host or ""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except (OSError, TypeError) as error:
        # create_server appends the address to the system's message.
        words = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        place = f"port {port} of {host}" if host else f"port {port}"
        raise PermanentError(
            f"metrics cannot be served on {place}: {words}; choose another --metrics-port"
        ) from None


class MetricsServer:
    def __init__(
        self,
        port: Port,
        render: Callable[[], bytes],
        is_ready: Callable[[], bool] = lambda: True,
    ) -> None:
        # The times of the last two scrapes.
        self.scrapes: tuple[float, ...] = ()
        self._port = port
        self._render = render
        self._is_ready = is_ready
        self._scraped = asyncio.Event()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application()
        app.add_routes([web.get("/metrics", self._scrape)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        await runner.setup()
        try:
            # aiohttp closes the socket that it is given, so it gets a duplicate and we keep the port.
            await web.SockSite(runner, self._port.listener.dup(), ssl_context=self._port.tls).start()
            yield
        finally:
            await runner.cleanup()

    async def serve_for_ever(self) -> None:
        async with self.serving():
            await asyncio.Future()

    async def serve_one(self) -> None:
        self._scraped = asyncio.Event()
        async with self.serving():
            await self._scraped.wait()

    async def _scrape(self, request: web.Request) -> web.Response:
        if (status := await self._verdict(request)) != HTTPStatus.OK:
            challenge = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
            return web.Response(status=status, text=f"{_REFUSALS[status]}\n", headers=challenge)
        if not self._is_ready():
            # An incomplete listing would be recorded as runs that came and went.
            return web.Response(status=503, text="listing\n")
        response = web.Response(body=self._render(), headers={"Content-Type": _CONTENT_TYPE})
        response.enable_compression()
        self.scrapes = (*self.scrapes[-1:], time.monotonic())
        self._scraped.set()
        return response

    async def _verdict(self, request: web.Request) -> HTTPStatus:
        if self._port.check is None:
            return HTTPStatus.OK
        bearer = _BEARER.fullmatch(request.headers.get("Authorization", ""))
        try:
            return await self._port.check(bearer[1]) if bearer else HTTPStatus.UNAUTHORIZED
        except OSError as error:
            log.warning("A scrape's token cannot be checked: %s", str(error) or "no answer in time")
            return HTTPStatus.SERVICE_UNAVAILABLE
