"""Runs a service's coroutines together. When one ends, the rest are cancelled and its error is raised."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable
from typing import Any

Part = Coroutine[Any, Any, object]


async def until_one_ends(work: Iterable[Awaitable[object]]) -> None:
    parts = [asyncio.ensure_future(part) for part in work]
    try:
        ended, _ = await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for part in parts:
            part.cancel()
        await asyncio.wait(parts, timeout=10)
    for part in ended:
        part.result()
