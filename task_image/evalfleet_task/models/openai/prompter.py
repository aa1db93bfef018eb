"""What planning knows of an endpoint. It sends nothing."""

from collections.abc import Sequence

from evalfleet_api.models import OpenAI
from evalfleet_task.models.base import Pin
from evalfleet_task.requests import Message, Prompt, prompt_text

_BYTES_PER_TOKEN = 4


class ChatPrompter:
    chats = True
    window = None

    def __init__(self, settings: OpenAI) -> None:
        self.pin = Pin(
            identity={
                "kind": "openAI",
                "api": settings.api,
                "model": settings.model,
                "revision": settings.revision,
            },
            source={"baseURL": settings.base_url},
            shareable=settings.revision is not None,
        )

    def render_chat(self, messages: list[Message]) -> Prompt:
        return messages

    def count_tokens(self, prompts: Sequence[Prompt]) -> list[int]:
        return [len(prompt_text(prompt).encode()) // _BYTES_PER_TOKEN + 1 for prompt in prompts]
