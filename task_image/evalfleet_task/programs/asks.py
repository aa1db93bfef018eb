"""What a program yields."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from pydantic.alias_generators import to_camel

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.hashing import digest
from evalfleet_api.models import Generation
from evalfleet_api.validation import parse
from evalfleet_store.requests import Generated, Message

_ROLES = ("system", "user", "assistant")


class Ask:
    """A question for a model: a text, or a conversation that ends with a user's message.

    `model` names one of the run's judges, and is the evaluated model by default. Other keywords are the
    manifest's generation settings, such as `max_tokens=16`. With `continuation`, nothing is generated, and
    the answer has that text's log-likelihood.
    """

    def __init__(
        self,
        prompt: str | Sequence[Mapping[str, Any]],
        *,
        model: str | None = None,
        continuation: str | None = None,
        **generation: Any,
    ) -> None:
        # Copied, since a program usually goes on to append to its list.
        self.messages = _conversation(prompt)
        self.model = model
        self.continuation = continuation
        self.generation = _settings(generation)
        if not isinstance(model, str | None):
            raise TypeError(f"model must be a judge's name, and is {type(model).__name__}")
        if continuation is not None and not (isinstance(continuation, str) and continuation):
            raise ValueError("continuation must be a text that is not empty")
        if continuation and self.generation:
            raise ValueError("an Ask with a continuation generates nothing; remove the generation settings")

    @cached_property
    def digest(self) -> str:
        return digest(
            [self.messages, self.model, self.continuation, self.generation and self.generation.dump()]
        )


class CheckedAsk(Ask):
    """If its stored answer is not usable, the next launch asks again under a new key."""

    def __init__(
        self, prompt: str, model: str, is_usable: Callable[[Generated], bool], last_words: str
    ) -> None:
        """`last_words` say why the row is rejected once no attempt is left."""
        super().__init__(prompt, model=model)
        self.is_usable = is_usable
        self.last_words = last_words


def _conversation(prompt: object) -> list[Message]:
    if isinstance(prompt, str):
        return [Message(role="user", content=prompt)]
    if not isinstance(prompt, list | tuple) or not prompt:
        raise TypeError(f"an Ask takes a text or a list of messages, and was given {prompt!r:.80}")
    for number, item in enumerate(prompt, 1):
        if not isinstance(item, Mapping) or item.keys() != {"role", "content"}:
            raise TypeError(
                f'message {number} must be a dict of "role" and "content", such as an answer\'s `message`, '
                f"and is {item!r:.80}"
            )
        if item["role"] not in _ROLES:
            raise ValueError(f"message {number} has the role {item['role']!r:.80}; use {', '.join(_ROLES)}")
        if not isinstance(item["content"], str):
            raise TypeError(f"the content of message {number} must be a text, and is {item['content']!r:.80}")
    if prompt[-1]["role"] != "user":
        raise ValueError("a conversation must end with a user's message")
    return [Message(role=item["role"], content=item["content"]) for item in prompt]


def _settings(given: dict[str, Any]) -> Generation | None:
    given = {to_camel(name): value for name, value in given.items() if value is not None}
    if isinstance(stop := given.get("stop"), str | tuple):
        given["stop"] = [stop] if isinstance(stop, str) else list(stop)
    try:
        return parse(Generation, given) if given else None
    except InvalidInputError as error:
        raise ValueError(f"an Ask's generation settings: {error}") from None
