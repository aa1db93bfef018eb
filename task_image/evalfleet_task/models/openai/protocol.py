"""The Chat Completions API: what to send, and what a response means."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from evalfleet_api.errors import PermanentError
from evalfleet_api.text import one_line
from evalfleet_task.requests import Failure, Generated, GenerationRequest

MAX_WAIT_SECONDS = 600

# OpenAI takes four. Any others are applied to the text that comes back.
_MAX_STOPS_SENT = 4
_REFUSED_FOR_GOOD = re.compile(
    r"context[ _](length|window|size)|maximum (context|model) length|too (long|many tokens)"
    r"|content[ _](filter|policy|management)",
    re.IGNORECASE,
)
_REMEDIES = {
    401: "check the key in the variable that apiKeyEnv names",
    402: "check the account's balance",
    404: "check baseURL and model",
    405: "check baseURL",
}
_NORMAL_ENDINGS = (None, "stop", "length", "eos", "eos_token", "stop_sequence", "end_turn", "tool_calls")


@dataclass(frozen=True)
class Retry:
    """The request may succeed if it is sent again."""

    message: str
    after_seconds: float = 0
    unreachable: bool = False


def request_body(model: str, request: GenerationRequest) -> dict[str, Any]:
    body = {
        "model": model,
        "messages": request.prompt,
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "top_k": request.top_k,
        "seed": request.seed,
        "stop": list(request.stop[:_MAX_STOPS_SENT]) or None,
    }
    return {name: value for name, value in body.items() if value is not None}


def read_success(request: GenerationRequest, body: bytes) -> Generated | Failure | Retry:
    try:
        document = json.loads(body)
        choice = document["choices"][0]
        message, ending = choice["message"], choice.get("finish_reason")
        text, refusal = _text(message.get("content")), message.get("refusal")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Retry("the response is not a chat completion")
    if ending == "content_filter":
        return Failure(request.key, "rejected", "the endpoint's content filter withheld the answer")
    if ending not in _NORMAL_ENDINGS:
        # vLLM and SGLang answer 200 with half a text when they abort a request.
        return Retry(f"the endpoint ended the answer early ({one_line(str(ending), 50)})")
    if text is None and ending is None:
        return Retry("the response has neither text nor a finish reason")
    if not text and isinstance(refusal, str):
        text = refusal
    text = text or ""
    cuts = [text.index(stop) for stop in request.stop if stop in text]
    usage = document.get("usage")
    return Generated(
        key=request.key,
        text=text[: min(cuts, default=None)],
        finish_reason="length" if ending == "length" and not cuts else "stop",
        prompt_tokens=_tokens(usage, "prompt_tokens"),
        output_tokens=_tokens(usage, "completion_tokens"),
    )


def read_refusal(
    request: GenerationRequest, status: int, text: str, retry_after: str | None
) -> Failure | Retry:
    """Raises PermanentError where every other request would be refused too."""
    words = f"HTTP {status}: {one_line(_error_text(text), 300)}"
    if status in _REMEDIES or 300 <= status < 400:
        raise PermanentError(f"the endpoint answered {words}; {_REMEDIES.get(status, 'check baseURL')}")
    if status in (408, 409, 425, 429) or status >= 500:
        return Retry(words, _seconds(retry_after))
    for_good = status == 413 or _REFUSED_FOR_GOOD.search(text)
    return Failure(request.key, "rejected" if for_good else "error", words)


def _text(content: Any) -> str | None:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if content is None or isinstance(content, str):
        return content
    raise TypeError


def _tokens(usage: Any, name: str) -> int | None:
    value = usage.get(name) if isinstance(usage, dict) else None
    return value if type(value) is int and value >= 0 else None


def _error_text(text: str) -> str:
    try:
        error = json.loads(text)
        error = error.get("error", error)
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, KeyError, AttributeError, RecursionError):
        return text


def _seconds(retry_after: str | None) -> float:
    if not retry_after:
        return 0
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
        except (ValueError, TypeError):
            return 0
    return min(seconds, MAX_WAIT_SECONDS) if seconds > 0 else 0
