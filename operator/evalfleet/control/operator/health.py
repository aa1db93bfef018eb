"""The liveness and readiness probes."""

import asyncio
from collections.abc import Callable

from aiohttp import web


async def serve_health(port: int, is_ready: Callable[[], bool]) -> None:
    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if is_ready() else web.Response(status=503, text="listing\n")

    app = web.Application()
    app.add_routes([web.get("/healthz", alive), web.get("/readyz", ready)])
    server = web.AppRunner(app, access_log=None)
    await server.setup()
    try:
        await web.TCPSite(server, port=port).start()
        await asyncio.Future()
    finally:
        await server.cleanup()
