"""Log-likelihoods from the Completions API, which echoes a prompt with the log-probability of each token.

`text_offset` is not used: SGLang gives -1, and vLLM counts the letters of a BOS token.
"""

import math
from dataclasses import dataclass
from typing import Any

from evalfleet_store.requests import Failure, Likelihood, LikelihoodRequest
from evalfleet_task.models.openai.protocol import Problem, Retry, served_as, token_count

NO_ECHO = Problem(
    "error",
    "the endpoint gives no log-probabilities of a prompt (echo with logprobs); "
    "use a server that does, or method Generate",
)
_OTHER_TOKENS = Problem(
    "error",
    "the endpoint did not echo the tokens that it was sent, with their log-probabilities; "
    "use a server that does, such as vLLM",
)


@dataclass(frozen=True)
class Echo:
    """A prompt, token by token."""

    tokens: list[str]
    # The log-probability of each token. The first token has none.
    values: list[float | None]
    # The log-probability of the likeliest token at each position.
    best: list[float | None]
    served_as: str | None

    @property
    def prompt_tokens(self) -> int:
        return len(self.tokens)


def echo_body(prompt: str | list[int]) -> dict[str, Any]:
    # Some servers take max_tokens 0 to mean no limit.
    return {"prompt": prompt, "max_tokens": 1, "temperature": 0, "echo": True, "logprobs": 1}


def read_echo(prompt: str | list[int], document: Any) -> Echo | Problem | Retry:
    try:
        choice = document["choices"][0]
        said, table = choice["text"], choice.get("logprobs")
        if choice.get("finish_reason") == "abort":
            return Retry("the endpoint aborted the request")
        if not table or not table.get("tokens"):
            return NO_ECHO
        tokens = [str(token) for token in table["tokens"]]
        values = [None if value is None else float(value) for value in table["token_logprobs"]]
        tops = table.get("top_logprobs") or [None] * len(tokens)
        best = [max(map(float, top.values())) if top else None for top in tops]
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        return Retry("the response is not a completion")
    if not len(tokens) == len(values) == len(best):
        return Retry("the response's tokens and log-probabilities differ in number")
    counted = token_count(document, "prompt_tokens")
    if not isinstance(prompt, str):
        # The server must have scored exactly these tokens, and only the first can lack a value.
        end = len(prompt)
        is_exact = counted in (None, end) and len(tokens) in (end, end + 1) and values[0] is None
        return (
            Echo(tokens[:end], values[:end], best[:end], served_as(document)) if is_exact else _OTHER_TOKENS
        )
    # The one generated token may be missing, if it ended the text.
    last = tokens[-1]
    is_prompts = "\ufffd" in last or (last != "" and prompt.endswith(last))
    is_prompts |= token_count(document, "completion_tokens") == 0
    end = len(tokens) - (not (said == prompt and is_prompts and len(tokens) <= (counted or len(tokens))))
    # A BOS token may be counted but not listed. A larger gap means that a cache hid part of the prompt.
    if end == 0 or (counted and end < counted - 1):
        return NO_ECHO
    return Echo(tokens[:end], values[:end], best[:end], served_as(document))


def evident_seam(request: LikelihoodRequest, whole: Echo) -> int | None:
    """The first token to score, or None if the context must be echoed alone to find it."""
    # Tokenizers split white space by what follows it.
    if not request.context or request.context[-1].isspace():
        return None
    seam, tail = len(whole.tokens), ""
    while seam > 1 and len(tail) < len(request.continuation):
        seam -= 1
        tail = whole.tokens[seam] + tail
    before = whole.tokens[seam - 1]
    return seam if tail == request.continuation and before and request.context.endswith(before) else None


def first_difference(context: Echo, whole: Echo) -> int:
    pairs = enumerate(zip(context.tokens, whole.tokens, strict=False))
    return next((place for place, (one, other) in pairs if one != other), len(context.tokens))


def score(request: LikelihoodRequest, whole: Echo, seam: int) -> Likelihood | Failure:
    values = [value for value in whole.values[seam:] if value is not None and math.isfinite(value)]
    if not values or len(values) != len(whole.tokens) - seam:
        return Failure(request.key, "error", "the endpoint gave no log-probability for one of the tokens")
    greedy = all(
        best is not None and value >= best for value, best in zip(values, whole.best[seam:], strict=True)
    )
    return Likelihood(request.key, math.fsum(values), greedy, seam, len(values), whole.served_as)
