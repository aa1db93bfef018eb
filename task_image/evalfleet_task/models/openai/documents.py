"""A document's tokens, from the server's own tokenizer.

The Completions API does not say how a text is cut into tokens before it is scored, and a window that was cut
as text would be tokenized differently. So the server needs the page /tokenize, as vLLM and SGLang have it.
"""

import asyncio

from evalfleet_api.endpoints import OpenAI
from evalfleet_api.text import quote
from evalfleet_task.models.openai.connection import Connection, Response
from evalfleet_task.models.openai.protocol import Problem, Retry, at, document_of, read_refusal

_SAMPLE = "a"
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 30
_NO_TOKENIZER = Problem(
    "error",
    "method Perplexity needs the server's tokens, and the endpoint has no page /tokenize like those of "
    "vLLM and SGLang; use such a server with no gateway before it, or a huggingFace model",
)
_NO_PREFIX = Problem(
    "error",
    "the server's tokenizer adds no BOS token, so the token that starts a document is unknown; set "
    "openAI.prefixToken to the bos_token in the model's tokenizer_config.json, or else to its eos_token",
)


class ServerTokenizer:
    def __init__(self, settings: OpenAI, connection: Connection) -> None:
        self._settings = settings
        self._connection = connection
        self._prefixes: dict[str, int | Problem] = {}

    async def encode_document(self, text: str, prefix_text: str) -> tuple[int, list[int]] | Problem:
        """The token that starts the first window, and the tokens to score."""
        prefix = self._prefixes.get(prefix_text)
        if prefix is None:
            prefix = await self._find_prefix(prefix_text)
            # Any other problem may pass.
            if isinstance(prefix, int) or prefix in (_NO_TOKENIZER, _NO_PREFIX):
                self._prefixes[prefix_text] = prefix
        if isinstance(prefix, Problem):
            return prefix
        tokens = await self._encode(text, special=True)
        if isinstance(tokens, list) and prefix in tokens[:2]:
            # A text that begins with the prefix token itself gets no special tokens.
            bare = await self._encode(text, special=False)
            tokens = bare if isinstance(bare, Problem) or bare[:1] == [prefix] else tokens
        return tokens if isinstance(tokens, Problem) else (prefix, tokens)

    async def _find_prefix(self, named: str) -> int | Problem:
        bare = await self._encode(named or _SAMPLE, special=False)
        if isinstance(bare, Problem):
            return bare
        if named:
            words = f"openAI.prefixToken {quote(named)} is {len(bare)} tokens to the server; name one token"
            return bare[0] if len(bare) == 1 else Problem("error", words)
        whole = await self._encode(_SAMPLE, special=True)
        if isinstance(whole, Problem):
            return whole
        return whole[0] if whole[1 : len(bare) + 1] == bare else _NO_PREFIX

    async def _encode(self, text: str, *, special: bool) -> list[int] | Problem:
        url = self._connection.beside("/tokenize")
        body = {"model": self._settings.model, "prompt": text, "add_special_tokens": special}
        for tries in range(self._settings.retries + 1):
            page = await self._connection.get(url, body=body, seconds=self._settings.timeout_seconds)
            reply = page if isinstance(page, Retry) else self._read(page, url, text)
            if not isinstance(reply, Retry):
                return reply
            if tries < self._settings.retries:
                pause = min(_FIRST_WAIT_SECONDS * 2 ** min(tries, 16), _LONGEST_WAIT_SECONDS)
                await asyncio.sleep(max(pause, reply.after_seconds))
        assert isinstance(reply, Retry)
        if reply.unreachable:
            raise ConnectionError(f"{url}: {reply.message}; check baseURL, and that the server is up")
        return Problem("error", f"{url}: {reply.message}")

    def _read(self, page: Response, url: str, text: str) -> list[int] | Problem | Retry:
        if page.status in (404, 405, 501):
            return _NO_TOKENIZER
        if page.status != 200:
            hide = self._connection.access.without_keys
            return read_refusal(page.status, page.text, page.headers.get("Retry-After"), hide, url)
        tokens = at(document_of(page.text), "tokens")
        # llama.cpp has a page of that name with other fields, and answers that there are no tokens.
        if (
            isinstance(tokens, list)
            and all(type(token) is int for token in tokens)
            and (tokens or not text.strip())
        ):
            return tokens
        return _NO_TOKENIZER
