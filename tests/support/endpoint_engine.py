"""The endpoint engine, asked with no task around it."""

from evalfleet_api.endpoints import OpenAI
from evalfleet_store.requests import GenerationRequest
from evalfleet_task.models.base import answer
from evalfleet_task.models.openai.engine import EndpointEngine

REQUEST = GenerationRequest("key", [{"role": "user", "content": "Double 1"}], 8, stop=("\nQ:",))


def ask(url, requests=(REQUEST,), **settings):
    replies = []
    model = OpenAI.model_validate({"baseURL": url, "model": "m"} | settings)
    answer(EndpointEngine(model, peers=1), requests, replies.extend)
    return replies
