"""The chat engine, against the scripted endpoint."""

import socket

import pytest

from evalfleet_api.errors import PermanentError
from evalfleet_api.models import OpenAI
from evalfleet_task.models.openai import engine
from evalfleet_task.models.openai.protocol import read_refusal
from evalfleet_task.requests import Failure, Generated, GenerationRequest
from support.endpoint import DROP, Response, completion, refusal

REQUEST = GenerationRequest("key", [{"role": "user", "content": "Double 1"}], 8, stop=("\nQ:",))


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(engine, "_FIRST_WAIT_SECONDS", 0.001)


def ask(url, requests=(REQUEST,), **settings):
    replies = []
    model = OpenAI.model_validate({"baseURL": url, "model": "m"} | settings)
    engine.ChatEngine(model, peers=1).answer(requests, replies.extend)
    return replies


@pytest.mark.parametrize(
    "fault",
    [
        DROP,
        refusal(429),
        refusal(504),
        Response(body=b'{"choices": [{"mess'),
        Response(body={"choices": []}),
        Response(body={"error": "busy"}),
        completion("half a", "abort"),
        completion(None, None),
    ],
)
def test_a_passing_fault_is_retried_and_a_lasting_one_is_an_error(endpoint, fault):
    endpoint.script = lambda body: fault if len(endpoint.requests) <= 4 else "2"
    (lasting,), (passing,) = ask(endpoint.url, retries=2), ask(endpoint.url, retries=2)
    assert (type(lasting), lasting.kind) == (Failure, "error")
    assert passing == Generated("key", "2", "stop", 7, 3)


def test_a_request_that_hangs_ends_at_its_time_out(endpoint):
    endpoint.script = lambda body: endpoint.released.wait() and "late"
    (reply,) = ask(endpoint.url, timeoutSeconds=0.05, retries=0)
    assert "timeoutSeconds" in reply.message


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (completion("2\nQ: next", "length"), Generated("key", "2", "stop", 7, 3)),
        (completion(None, "length"), Generated("key", "", "length", 7, 3)),
        (completion([{"type": "text", "text": "2"}]), Generated("key", "2", "stop", 7, 3)),
        (refusal(400, "bad field"), Failure("key", "error", "HTTP 400: bad field")),
        (refusal(400, "prompt is too long"), Failure("key", "rejected", "HTTP 400: prompt is too long")),
    ],
)
def test_a_final_response_is_asked_for_once(endpoint, response, expected):
    endpoint.script = lambda body: response
    assert (ask(endpoint.url), len(endpoint.requests)) == ([expected], 1)


def test_a_wrong_address_stops_everything_at_once(endpoint):
    with pytest.raises(PermanentError, match=r"HTTP 404.*check baseURL"):
        ask(endpoint.url + "/typo", [REQUEST] * 100)


def test_a_server_that_is_down_fails_the_attempt_instead_of_every_row():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="server is up"):
            ask(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", [REQUEST] * 100, retries=1)


def test_a_missing_key_is_named(endpoint, monkeypatch):
    monkeypatch.delenv("ABSENT_KEY", raising=False)
    with pytest.raises(PermanentError, match="ABSENT_KEY"):
        ask(endpoint.url, apiKeyEnv="ABSENT_KEY")


@pytest.mark.parametrize(("header", "seconds"), [("3", 3), ("1e9", 600), ("-1", 0), ("nan", 0), ("soon", 0)])
def test_retry_after_is_read_and_bounded(header, seconds):
    assert read_refusal(REQUEST, 429, "", header).after_seconds == seconds


def test_a_forbidden_prompt_is_one_error_and_a_forbidden_key_stops_everything(endpoint):
    endpoint.script = lambda body: refusal(403) if len(endpoint.requests) == 1 else "2"
    assert [type(reply) for reply in ask(endpoint.url, [REQUEST] * 30, concurrency=1)] == [Failure] + [
        Generated
    ] * 29
    endpoint.script = lambda body: refusal(403)
    with pytest.raises(PermanentError, match="may use this model"):
        ask(endpoint.url, [REQUEST] * 100, concurrency=1)
