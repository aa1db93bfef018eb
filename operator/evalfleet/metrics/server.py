"""Serving /metrics from the event loop. The thread of the library's own server would race the caches."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from evalfleet_api.errors import PermanentError

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def listen(host: str | None, port: int) -> socket.socket:
    """Apart from serving, so that a port in use shows before any work. No host is every address."""
    host = host or ""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except (OSError, TypeError) as error:
        # The library appends the address to the system's words.
        words = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        place = f"port {port} of {host}" if host else f"port {port}"
        raise PermanentError(
            f"metrics cannot be served on {place}: {words}; choose another --metrics-port"
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/metrics"


class MetricsServer:
    def __init__(
        self,
        listener: socket.socket,
        render: Callable[[], bytes],
        is_ready: Callable[[], bool] = lambda: True,
    ) -> None:
        # When the last two came.
        self.scrapes: tuple[float, ...] = ()
        self._listener = listener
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
            # aiohttp closes the socket that it is given, and the port is to stay ours.
            await web.SockSite(runner, self._listener.dup()).start()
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

    async def _scrape(self, _: web.Request) -> web.Response:
        if not self._is_ready():
            # Half a listing would be recorded as runs that came and went.
            return web.Response(status=503, text="listing\n")
        response = web.Response(body=self._render(), headers={"Content-Type": _CONTENT_TYPE})
        response.enable_compression()
        self.scrapes = (*self.scrapes[-1:], time.monotonic())
        self._scraped.set()
        return response
