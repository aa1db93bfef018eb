"""The HTTP connection to one endpoint, through the proxy if there is one."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from evalfleet_api.endpoints import OpenAI
from evalfleet_api.errors import PermanentError
from evalfleet_task.models.openai.access import Access
from evalfleet_task.models.openai.protocol import Retry, document_of

_PATHS = {"Chat": "/chat/completions", "Completions": "/completions"}
_MAX_RESPONSE_BYTES = 64 * 2**20
_PAGE_SECONDS = 15
_CONNECT_SECONDS = 10


class Response(NamedTuple):
    status: int
    text: str
    headers: Mapping[str, str]


class Connection:
    def __init__(self, settings: OpenAI, base_url: str, access: Access) -> None:
        self.access = access
        self._seconds = settings.timeout_seconds
        self._base = urlsplit(base_url)
        self.url = self.beneath(_PATHS[settings.api])
        # Looked up once: aiohttp's trust_env would do it in a thread for every request.
        direct = settings.launch or proxy_bypass(self._base.netloc)
        proxy = None if direct else getproxies().get(self._base.scheme)
        self._proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy

    def beneath(self, path: str) -> str:
        """A URL under the base, without the query. The query may hold a key, and is added on sending."""
        return self._at(self._base.path.rstrip("/") + path)

    def beside(self, path: str) -> str:
        """A URL of the server's own pages, which lie outside /v1."""
        return self._at(self._base.path.rstrip("/").removesuffix("/v1") + path)

    def _at(self, path: str) -> str:
        return self._base._replace(path=path, query="", fragment="").geturl()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        connector = aiohttp.TCPConnector(limit=0, ssl=self.access.trust or True)
        # The session has no default headers, since aiohttp would also send those to the proxy.
        async with aiohttp.ClientSession(connector=connector) as self._session:
            yield

    async def post(self, body: dict[str, Any]) -> Response | Retry:
        """Raises TimeoutError."""
        timeout = aiohttp.ClientTimeout(total=self._seconds)
        return await self._send("POST", self.url, json=body, timeout=timeout)

    async def get(
        self, url: str, *, with_keys: bool = True, body: Any = None, seconds: float = _PAGE_SECONDS
    ) -> Response | Retry:
        """Fetches a page that does not run the model. With a `body`, it uses POST."""
        timeout = aiohttp.ClientTimeout(total=seconds, connect=_CONNECT_SECONDS)
        method = "GET" if body is None else "POST"
        try:
            return await self._send(method, url, with_keys=with_keys, json=body, timeout=timeout)
        except TimeoutError as error:
            return Retry("no answer", unreachable=isinstance(error, aiohttp.ConnectionTimeoutError))

    async def document(self, url: str, **options: Any) -> Any:
        """The JSON of a page that a server need not have, or None if it gave none."""
        page = await self.get(url, **options)
        return document_of(page.text) if isinstance(page, Response) and page.status == 200 else None

    async def _send(
        self, method: str, url: str, *, with_keys: bool = True, **options: Any
    ) -> Response | Retry:
        hide = self.access.without_keys
        headers = self.access.headers if with_keys else {}
        whole = f"{url}?{self._base.query}" if with_keys and self._base.query else url
        try:
            async with self._session.request(
                method, whole, headers=headers, proxy=self._proxy, allow_redirects=False, **options
            ) as response:
                data = await _read_bounded(response)
        except TimeoutError:
            raise
        except ssl.SSLCertVerificationError as error:
            raise PermanentError(f"{url}: {hide(str(error))}; for a private authority, set caFile") from None
        except aiohttp.ClientHttpProxyError as error:
            words = f"the proxy refuses to connect (HTTP {error.status}: {hide(error.message)})"
            if error.status in (401, 403, 407):
                raise PermanentError(f"{url}: {words}; check https_proxy and no_proxy") from None
            return Retry(words, unreachable=True)
        except aiohttp.InvalidURL:
            # The error's message would contain the address with its password.
            raise PermanentError(
                f"{url} or the proxy's address cannot be read; "
                "write any special character of a password as %XX"
            ) from None
        except aiohttp.ClientError as error:
            words = hide(str(error) or type(error).__name__)
            return Retry(words, unreachable=isinstance(error, aiohttp.ClientConnectorError))
        return Response(response.status, data.decode(errors="replace"), response.headers)


async def _read_bounded(response: aiohttp.ClientResponse) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > _MAX_RESPONSE_BYTES:
            raise aiohttp.ClientPayloadError(f"the response is larger than {_MAX_RESPONSE_BYTES >> 20} MiB")
    return bytes(data)
