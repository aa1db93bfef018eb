"""Checks an endpoint without asking it for a completion."""

import asyncio
import re
from pathlib import Path
from urllib.parse import urlsplit

from evalfleet_api.endpoints import OpenAI
from evalfleet_api.errors import PermanentError
from evalfleet_api.text import listing
from evalfleet_task.models.openai import dialects
from evalfleet_task.models.openai.access import Access
from evalfleet_task.models.openai.connection import Connection, Response
from evalfleet_task.models.openai.protocol import Retry, at, document_of

_TRIES = 3
_PAUSE_SECONDS = 0.5
# An OpenAI key may be allowed to use a model, but not to list models.
_ONLY_RESTRICTED = re.compile("scope|permission", re.IGNORECASE)
# Gemini says this under the status 400.
_BAD_KEY = re.compile("valid api key|api key not valid", re.IGNORECASE)


def require_usable(settings: OpenAI, root: Path) -> None:
    """Raises PermanentError or ConnectionError only when certain, since not every server has /models."""
    access = Access(settings, root)
    if settings.base_url:
        asyncio.run(_look(Connection(settings, settings.base_url, access), settings))


def listed_weights(settings: OpenAI, root: Path) -> object:
    """What the server says that it has loaded under the model's name, or None. vLLM and llama.cpp say it."""

    async def cards(connection: Connection) -> object:
        async with connection.opened():
            return at(await connection.document(connection.beneath("/models")), "data")

    assert settings.base_url is not None
    listed = asyncio.run(cards(Connection(settings, settings.base_url, Access(settings, root))))
    listed = listed if isinstance(listed, list) else []
    # llama.cpp answers under any name, and lists its file.
    own = [card for card in listed if at(card, "id") == settings.model]
    own = own or [card for card in listed if at(card, "owned_by") == "llamacpp"]
    return [[at(card, name) for name in ("id", "root", "parent", "meta")] for card in own] or None


async def _look(connection: Connection, settings: OpenAI) -> None:
    url = connection.beneath("/models")
    async with connection.opened():
        for tries in range(_TRIES):
            await asyncio.sleep(_PAUSE_SECONDS * tries)
            page = await connection.get(url)
            if isinstance(page, Response) or not page.unreachable:
                break
        if isinstance(page, Retry):
            if page.unreachable:
                raise ConnectionError(f"{url}: {page.message}; check baseURL, and that the server is up")
            return
        listed = document_of(page.text)
        kind = dialects.from_listing(listed, settings.model).kind
        if page.status == 200 and kind != "llama.cpp":
            _require_listed(url, settings.model, _names(listed), kind)
            return
        # /models may have other access rules than the completions URL. llama.cpp's needs no key.
        own = await connection.get(connection.url)
        if isinstance(own, Retry):
            return
        if _refuses_key(own) or (_refuses_key(page) and own.status == 404):
            raise PermanentError(f"{url} refuses the key; check the variable that apiKeyEnv names")
        if page.status == own.status and 300 <= own.status < 400:
            raise PermanentError(f"{connection.url} answered HTTP {own.status}; check baseURL")
        if page.status == own.status == 404 and (found := await _listing_nearby(connection)):
            raise PermanentError(f"{connection.url} answered HTTP 404; check baseURL, which may be {found}")


def _require_listed(url: str, model: str, names: list[str], kind: dialects.Kind | None) -> None:
    """Only vLLM and Ollama are checked. Other servers answer under any name, or list only some models."""
    known = {spelled for name in names for spelled in (name.lower(), name.lower().removesuffix(":latest"))}
    if kind in ("vLLM", "Ollama") and model.lower() not in known:
        raise PermanentError(f"{url} has no model {model}; use {listing(names)}")


async def _listing_nearby(connection: Connection) -> str | None:
    """Looks for a missing or mistyped /v1. The key is sent only to paths under the given address."""
    beneath = connection.beneath("/v1/models")
    usual = urlsplit(beneath)._replace(path="/v1/models").geturl()
    for url in dict.fromkeys([beneath, usual]):
        if _names(await connection.document(url, with_keys=url == beneath)):
            return url.rpartition("/models")[0]
    return None


def _names(listed: object) -> list[str]:
    cards = at(listed, "data")
    return [str(at(card, "id")) for card in cards] if isinstance(cards, list) else []


def _refuses_key(page: Response) -> bool:
    if page.status == 400:
        return bool(_BAD_KEY.search(page.text))
    return page.status == 401 and not _ONLY_RESTRICTED.search(page.text)
