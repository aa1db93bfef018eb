"""The Chat and Completions APIs: what to send for a generation, and what a response means."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from evalfleet_api.errors import PermanentError
from evalfleet_api.text import one_line
from evalfleet_task.models import thinking
from evalfleet_task.requests import Generated, GenerationRequest

MAX_WAIT_SECONDS = 600

# OpenAI takes four. All are applied to the text that comes back.
_MAX_STOPS_SENT = 4
_REFUSED_FOR_GOOD = re.compile(
    r"context[ _](length|window|size)|maximum (context|model) length|too many tokens"
    r"|(prompt|input|message|request|string)s?( is| are)? too long|`inputs` (tokens|must have)"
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
class Problem:
    """Sending it again would change nothing."""

    kind: Literal["error", "rejected"]
    message: str


@dataclass(frozen=True)
class Retry:
    """The request may succeed if it is sent again."""

    message: str
    after_seconds: float = 0
    unreachable: bool = False
    throttled: bool = False


def may_send_stops(request: GenerationRequest) -> bool:
    """A server stops inside thinking too. If a chat template opened that, nothing would show it."""
    if request.reasoning == "Never":
        return True
    return isinstance(request.prompt, str) and not thinking.starts_inside(request)


def generation_body(request: GenerationRequest, *, stops: bool) -> dict[str, Any]:
    body = {
        "prompt" if isinstance(request.prompt, str) else "messages": request.prompt,
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "top_k": request.top_k,
        "seed": request.seed,
        "stop": list(request.stop[:_MAX_STOPS_SENT]) if stops and request.stop else None,
    }
    return {name: value for name, value in body.items() if value is not None}


def read_generation(request: GenerationRequest, body: str) -> Generated | Problem | Retry:
    try:
        document = json.loads(body)
        choice = document["choices"][0]
        ending = choice.get("finish_reason")
        chats = not isinstance(request.prompt, str)
        text, reasoning = _read_message(choice["message"]) if chats else (_text(choice["text"]), None)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Retry("the response is not a completion")
    if ending == "content_filter":
        return Problem("rejected", "the endpoint's content filter withheld the answer")
    if chats and not text and (refusal := choice["message"].get("refusal")):
        return Problem("rejected", f"the endpoint refused: {one_line(str(refusal), 300)}")
    if ending not in _NORMAL_ENDINGS:
        # vLLM and SGLang answer 200 with half a text when they abort a request.
        return Retry(f"the endpoint ended the answer early ({one_line(str(ending), 50)})")
    if text is None and ending is None:
        return Retry("the response has neither text nor a finish reason")
    return thinking.generated(
        request,
        text or "",
        cut_off=ending == "length",
        prompt_tokens=token_count(document, "prompt_tokens"),
        output_tokens=token_count(document, "completion_tokens"),
        reasoning=reasoning,
    )


def read_refusal(
    status: int, text: str, retry_after: str | None, hide: Callable[[str], str] = str
) -> Problem | Retry:
    """Raises PermanentError where every other request would be refused too. `hide` takes keys out."""
    words = f"HTTP {status}: {one_line(hide(_error_text(text)), 300)}"
    # OpenAI says 429 when the money has run out.
    meaning = 402 if status == 429 and "insufficient_quota" in text else status
    if meaning in _REMEDIES or 300 <= status < 400:
        raise PermanentError(f"the endpoint answered {words}; {_REMEDIES.get(meaning, 'check baseURL')}")
    if status in (408, 409, 425, 429) or status >= 500:
        return Retry(words, _seconds(retry_after), throttled=status == 429)
    return Problem("rejected" if status == 413 or _REFUSED_FOR_GOOD.search(text) else "error", words)


def token_count(document: dict[str, Any], name: str) -> int | None:
    usage = document.get("usage")
    value = usage.get(name) if isinstance(usage, dict) else None
    return value if type(value) is int and value >= 0 else None


def _read_message(message: dict[str, Any]) -> tuple[str | None, str | None]:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    blocks = [_text(part["thinking"]) for part in parts if part.get("type") == "thinking"]
    thoughts = [message.get("reasoning_content"), message.get("reasoning")]
    thoughts += ["".join(filter(None, blocks))] if blocks else []
    given = [thought for thought in thoughts if isinstance(thought, str)]
    return _text(content), max(given, key=len, default=None)


def _text(content: Any) -> str | None:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if content is None or isinstance(content, str):
        return content
    raise TypeError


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
