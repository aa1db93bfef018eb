"""The endpoint engine, against the scripted endpoint."""

import socket
import ssl
from dataclasses import replace

import pytest
import trustme

from evalfleet_api.errors import PermanentError
from evalfleet_store.requests import Failure, Generated
from evalfleet_task.models.openai import client
from evalfleet_task.models.openai.protocol import read_refusal
from support.endpoint import DROP, Endpoint, Response, completion, obeying_stops, refusal
from support.endpoint_engine import REQUEST, ask

pytestmark = pytest.mark.usefixtures("short_pauses")


@pytest.mark.parametrize(
    "fault",
    [
        DROP,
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
        (completion("2\nQ: next", "length"), Generated("key", "2", "stop", 7, 3, unmarked="2\nQ: next")),
        (completion("\n\n2", reasoning_content=""), Generated("key", "2", "stop", 7, 3)),
        (completion(None, refusal="Not 2"), Failure("key", "rejected", "the endpoint refused: Not 2")),
        (refusal(400, "it took too long"), Failure("key", "error", "HTTP 400: it took too long")),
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
    with pytest.raises(
        PermanentError, match=rf"{endpoint.url}/typo/chat/completions .*HTTP 404.*check baseURL"
    ):
        ask(endpoint.url + "/typo", [REQUEST] * 100)


def test_a_server_that_is_down_fails_the_attempt_instead_of_every_row():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match=r"/v1/chat/completions: .*server is up"):
            ask(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", [REQUEST] * 100, retries=1)


def test_a_missing_key_is_named(endpoint, monkeypatch):
    monkeypatch.delenv("ABSENT_KEY", raising=False)
    with pytest.raises(PermanentError, match="ABSENT_KEY"):
        ask(endpoint.url, apiKeyEnv="ABSENT_KEY")


@pytest.mark.parametrize(("header", "seconds"), [("3", 3), ("1e9", 600), ("-1", 0), ("nan", 0), ("soon", 0)])
def test_retry_after_is_read_and_bounded(header, seconds):
    assert read_refusal(429, "", header).after_seconds == seconds


def test_a_forbidden_prompt_is_one_error_and_a_forbidden_key_stops_everything(endpoint):
    endpoint.script = lambda body: refusal(403) if len(endpoint.requests) == 1 else "2"
    assert [type(reply) for reply in ask(endpoint.url, [REQUEST] * 30, concurrency=1)] == [Failure] + [
        Generated
    ] * 29
    endpoint.script = lambda body: refusal(403)
    with pytest.raises(PermanentError, match="may use this model"):
        ask(endpoint.url, [REQUEST] * 100, concurrency=1)


def test_throttling_uses_no_retry_until_nothing_gets_through(endpoint, monkeypatch):
    endpoint.script = lambda body: refusal(429) if len(endpoint.requests) <= 6 else "2"
    assert ask(endpoint.url, retries=1) == [Generated("key", "2", "stop", 7, 3)]
    monkeypatch.setattr(client, "_THROTTLED_SECONDS", 0.05)
    endpoint.script = lambda body: refusal(429)
    assert ask(endpoint.url, retries=1) == [Failure("key", "error", "HTTP 429: no")]


@pytest.mark.slow
def test_retry_after_holds_every_request_and_is_no_part_of_a_time_out(endpoint):
    def script(body):
        return refusal(429, Retry_After="3") if endpoint.times[-1] < endpoint.times[0] + 3 else "2"

    endpoint.script = script
    replies = ask(
        endpoint.url, [REQUEST] * 8, concurrency=4, requestsPerMinute=240, retries=0, timeoutSeconds=2
    )
    assert [reply.text for reply in replies] == ["2"] * 8
    assert len(endpoint.requests) == 9


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (refusal(401), "apiKeyEnv"),
        (Response(429, {"error": {"message": "no", "code": "insufficient_quota"}}), "balance"),
    ],
)
def test_a_refused_account_stops_everything_and_wakes_those_that_wait(endpoint, response, words):
    endpoint.script = lambda body: (
        refusal(503, Retry_After="600") if len(endpoint.requests) == 1 else response
    )
    with pytest.raises(PermanentError, match=words):
        ask(endpoint.url, [REQUEST] * 100, concurrency=2)
    assert len(endpoint.requests) == 2


def test_more_fields_and_headers_are_sent_and_a_secret_one_is_never_repeated(endpoint, monkeypatch):
    secret = "Token abc/0123456789abcdef"
    monkeypatch.setenv("GATE", secret)
    endpoint.script = lambda body: (
        f"You sent {secret[6:]}" if len(endpoint.requests) == 1 else refusal(400, secret)
    )
    settings = {"headers": {"X-Team": "a"}, "headersFromEnv": {"api-key": "GATE"}, "extraBody": {"top_k": 5}}
    answer, failure = ask(endpoint.url, [REQUEST] * 2, concurrency=1, **settings)
    assert (answer.text, failure.message) == ("You sent ***", "HTTP 400: ***")
    assert (endpoint.headers[0]["X-Team"], endpoint.headers[0]["api-key"]) == ("a", secret)
    assert endpoint.requests[0]["top_k"] == 5


def test_a_placeholder_key_is_not_cut_out_of_an_answer(endpoint, monkeypatch):
    monkeypatch.setenv("KEY", "x")
    endpoint.script = lambda body: "six"
    assert ask(endpoint.url, apiKeyEnv="KEY")[0].text == "six"
    endpoint.script = lambda body: refusal(400, "maximum context length")
    assert ask(endpoint.url, apiKeyEnv="KEY")[0].kind == "rejected"


def test_a_private_authority_is_trusted_only_when_it_is_named(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Endpoint(tls=tls) as endpoint:
        with pytest.raises(PermanentError, match="set caFile"):
            ask(endpoint.url)
        with pytest.raises(PermanentError, match=r"caFile .*absent.pem cannot be used"):
            ask(endpoint.url, caFile=str(tmp_path / "absent.pem"))
        assert ask(endpoint.url, caFile=str(tmp_path / "ca.pem"))[0].text == "The answer is 2."


def test_the_limit_goes_by_its_newer_name_where_the_endpoint_insists(endpoint):
    words = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    endpoint.script = lambda body: refusal(400, words) if "max_tokens" in body else "2"
    assert [reply.text for reply in ask(endpoint.url, [REQUEST] * 2, concurrency=1, retries=0)] == ["2", "2"]
    assert [body.get("max_completion_tokens") for body in endpoint.requests] == [None, 8, 8]


THOUGHT = "Perhaps 3.\n\nNo."


@pytest.mark.parametrize(
    ("prompt", "written"),
    [
        (REQUEST.prompt, f"<think>{THOUGHT}</think>\n\n2\n\nMore"),
        (REQUEST.prompt, f"{THOUGHT}</think>\n\n2\n\nMore"),
        ("Double 1", f"<think>{THOUGHT}</think>\n\n2\n\nMore"),
        ("Double 1", f"\n\n<think>{THOUGHT}</think>\n\n2\n\nMore"),
        ("Double 1<think>\n", f"{THOUGHT}</think>\n\n2\n\nMore"),
    ],
)
def test_a_server_that_obeys_stop_strings_cannot_cut_the_thinking(endpoint, prompt, written):
    endpoint.script = lambda body: obeying_stops(body, written)
    request = replace(REQUEST, prompt=prompt, stop=("\n\n",))
    api = "Completions" if isinstance(prompt, str) else "Chat"
    replies = ask(endpoint.url, [request] * 3, api=api, concurrency=1)
    assert [(reply.text, reply.reasoning) for reply in replies] == [("2", THOUGHT)] * 3
    assert len(endpoint.requests) <= 4


@pytest.mark.parametrize(
    ("request_", "api"),
    [(replace(REQUEST, reasoning="Never"), "Chat"), (replace(REQUEST, prompt="Double 1"), "Completions")],
)
def test_stop_strings_are_sent_where_there_is_no_thinking(endpoint, request_, api):
    ask(endpoint.url, [request_], api=api)
    assert [body["stop"] for body in endpoint.requests] == [["\nQ:"]]


@pytest.mark.parametrize(
    "response",
    [
        completion("\n\n2", reasoning_content=THOUGHT),
        completion("2", reasoning=THOUGHT),
        completion(f"<think>{THOUGHT}</think>2", reasoning=THOUGHT),
        completion(
            [
                {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]},
                {"type": "text", "text": "2"},
            ]
        ),
    ],
)
def test_thinking_that_comes_in_a_field_is_kept_apart(endpoint, response):
    endpoint.script = lambda body: response
    assert ask(endpoint.url) == [Generated("key", "2", "stop", 7, 3, THOUGHT)]


def test_throttling_uses_no_retry_while_a_slow_answer_is_being_written(endpoint, monkeypatch):
    monkeypatch.setattr(client, "_THROTTLED_SECONDS", 1e-6)
    monkeypatch.setattr(client, "_REFUSAL_SECONDS", 0)
    slow = replace(REQUEST, max_tokens=9999)

    def script(body):
        if body["max_tokens"] == slow.max_tokens:
            endpoint.released.wait()
        elif len(endpoint.requests) < 8:
            return refusal(429)
        endpoint.released.set()
        return "2"

    endpoint.script = script
    assert [reply.text for reply in ask(endpoint.url, [slow, REQUEST], retries=0)] == ["2", "2"]


def test_an_endpoint_that_only_ever_fails_soon_gets_one_try_for_each_row(endpoint):
    endpoint.script = lambda body: refusal(504)
    assert {reply.kind for reply in ask(endpoint.url, [REQUEST] * 50, concurrency=1, retries=2)} == {"error"}
    assert len(endpoint.requests) == 9 * 3 + 41


@pytest.mark.timeout(60)
def test_refusals_that_are_slow_to_come_do_not_pass_for_answers_being_written(endpoint, monkeypatch):
    monkeypatch.setattr(client, "_THROTTLED_SECONDS", 1e-6)
    monkeypatch.setattr(client, "_REFUSAL_SECONDS", 0.05)

    def script(body):
        endpoint.released.wait(0.2)
        return refusal(429) if len(endpoint.requests) < 24 else "2"

    endpoint.script = script
    replies = ask(endpoint.url, [REQUEST] * 8, retries=0)
    assert len(endpoint.requests) < 16
    assert replies == [Failure("key", "error", "HTTP 429: no")] * 8
