"""What planning knows of an endpoint. It sends nothing."""

from collections.abc import Sequence

from pydantic import JsonValue

from evalfleet_api.models import Model
from evalfleet_store.keys import Pin, route_of
from evalfleet_store.requests import Message, Prompt, prompt_text

_BYTES_PER_TOKEN = 4


class EndpointPrompter:
    window = None

    def __init__(self, model: Model, pin: Pin | None = None) -> None:
        settings = model.open_ai
        assert settings is not None
        self.chats = settings.api == "Chat"
        identity: dict[str, JsonValue] = {
            "kind": "openAI",
            "api": settings.api,
            "model": settings.model,
            "revision": settings.revision,
        }
        if settings.extra_body:
            identity["extraBody"] = settings.extra_body
        if settings.launch:
            identity["launch"] = [*settings.launch.command]
        self.pin = pin or Pin(
            identity=identity, source=route_of(model), shareable=settings.revision is not None
        )

    def render_chat(self, messages: list[Message]) -> Prompt:
        return messages

    def count_tokens(self, prompts: Sequence[Prompt]) -> list[int]:
        return [len(prompt_text(prompt).encode()) // _BYTES_PER_TOKEN + 1 for prompt in prompts]
