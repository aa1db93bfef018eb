"""The two faces of a model: what planning needs of it, and what inference does."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from evalfleet_store.keys import Pin
from evalfleet_store.requests import Message, Prompt, Reply, Request
from evalfleet_task.reporting.collector import Pulse

Deliver = Callable[[Sequence[Reply]], None]


class Prompter(Protocol):
    """Renders and measures prompts for a model, without its weights."""

    @property
    def pin(self) -> Pin: ...

    @property
    def chats(self) -> bool:
        """Whether prompts are conversations rather than plain text."""

    @property
    def window(self) -> int | None:
        """The most tokens in a prompt and its answer together, if known."""

    def render_chat(self, messages: list[Message]) -> Prompt:
        """The prompt for the next assistant turn. Raises InvalidInputError if the model refuses its form."""

    def count_tokens(self, prompts: Sequence[Prompt]) -> list[int]:
        """Exact where `window` is known, and an estimate elsewhere."""


@runtime_checkable
class TemplatePrompter(Prompter, Protocol):
    """One that holds its chat template. An endpoint's is out of sight, so requests carry the arguments."""

    def template_arguments(self) -> Collection[str]:
        """The names that the template reads, and that a manifest may set."""

    def with_arguments(self, arguments: Mapping[str, Any]) -> Prompter:
        """The same, but that its template is given these."""


class Engine(Protocol):
    """A loaded model."""

    # Its user may put a new one here before each call of `answer`.
    pulse: Pulse

    def answer(self, requests: Sequence[Request], deliver: Deliver) -> None:
        """Deliver exactly one reply for each request, in any order, each as soon as it is known."""

    def close(self) -> None:
        """Stops whatever the engine has started."""


@dataclass(frozen=True)
class Lane:
    """One dataset's requests, among others that are asked at the same time. It is never empty."""

    requests: Sequence[Request]
    deliver: Deliver
    pulse: Pulse
    # Call it before working on one of its requests. What the calling coroutine logs then goes to its log.
    enter: Callable[[], None] = lambda: None


@runtime_checkable
class ConcurrentEngine(Engine, Protocol):
    def answer_lanes(self, lanes: Iterator[Lane]) -> None:
        """In order, starting the next while the last replies of one are awaited.

        Taking a lane reads files, so it is done in another thread.
        """
