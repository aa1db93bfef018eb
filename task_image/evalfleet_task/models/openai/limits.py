"""Keeping to a task's share of requestsPerMinute and tokensPerMinute."""

from evalfleet_api.endpoints import OpenAI
from evalfleet_task.requests import Prompt, prompt_text

# With room for one request to travel longer than another.
_MINUTE = 61.0
_BYTES_PER_TOKEN = 3
_TOKENS_PER_MESSAGE = 8


class Allowance:
    """Spreads what is sent evenly, so that no minute holds more than `share`.

    Each request waits for its cost before it goes, the first too. So a task need not know what the one
    before it sent.
    """

    def __init__(self, share: int, now: float) -> None:
        self.share = share
        self._last = now
        self._largest = 0

    def due(self, cost: int) -> float:
        # A minute may open with a request that waited in the one before, which leaves this for the rest.
        room = self.share - max(self._largest, cost) + 1
        return self._last + _MINUTE * min(1, cost / room)

    def spend(self, cost: int, now: float) -> None:
        self._last, self._largest = now, max(self._largest, cost)

    def owe(self, cost: int) -> None:
        self._last += _MINUTE * min(1, cost / self.share)


class Limits:
    def __init__(self, settings: OpenAI, peers: int, now: float) -> None:
        self._requests, self._tokens = (
            Allowance(max(1, limit // peers), now) if limit else None
            for limit in (settings.requests_per_minute, settings.tokens_per_minute)
        )
        self._held_until = 0.0

    def objection(self, tokens: int) -> str | None:
        """Why a request of this size can never be sent."""
        if self._tokens and tokens > self._tokens.share:
            return (
                f"the prompt and maxTokens count as {tokens:,} tokens, but the task's share of "
                f"tokensPerMinute is {self._tokens.share:,}; raise that, or lower maxTokens"
            )
        return None

    def due(self, tokens: int) -> float:
        return max([self._held_until, *(allowance.due(cost) for allowance, cost in self._costs(tokens))])

    def spend(self, tokens: int, now: float) -> None:
        for allowance, cost in self._costs(tokens):
            allowance.spend(cost, now)

    def correct(self, guessed: int, counted: int) -> None:
        """A prompt that was longer than it looked is made up for."""
        if self._tokens and counted > guessed:
            self._tokens.owe(counted - guessed)

    def hold(self, until: float) -> None:
        self._held_until = max(self._held_until, until)

    def _costs(self, tokens: int) -> list[tuple[Allowance, int]]:
        costs = ((self._requests, 1), (self._tokens, tokens))
        return [(allowance, cost) for allowance, cost in costs if allowance]


def guess_tokens(prompt: Prompt) -> int:
    """On the high side, since there is no tokenizer to ask."""
    messages = 1 if isinstance(prompt, str) else len(prompt)
    return len(prompt_text(prompt).encode()) // _BYTES_PER_TOKEN + _TOKENS_PER_MESSAGE * messages
