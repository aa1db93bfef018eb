"""What each kind of response becomes: an answer, an error or a rejection."""

from dataclasses import replace

import pytest

from evalfleet_api.endpoints import OpenAI
from evalfleet_api.errors import PermanentError
from evalfleet_store.requests import Failure, Generated
from evalfleet_task.models.base import RequestGroup, source_of
from evalfleet_task.models.openai.engine import EndpointEngine
from evalfleet_task.reporting.collector import EngineStats
from support.endpoint import Response, completion, listing, question_of, refusal
from support.endpoint_engine import REQUEST, ask

pytestmark = pytest.mark.usefixtures("short_pauses")

ERROR = {"message": "the provider fell over", "code": 502}
CALL = {"id": "1", "type": "function", "function": {"name": "double", "arguments": "{}"}}


def choosing(**choice):
    return Response(body={"choices": [choice]})


def amended(response, **fields):
    return Response(body=response.body | fields)


def counted(prompt, output, reason="stop", **usage):
    return amended(
        completion("2", reason), usage={"prompt_tokens": prompt, "completion_tokens": output} | usage
    )


def asking(text, max_tokens=64):
    return replace(REQUEST, prompt=[{"role": "user", "content": text}], max_tokens=max_tokens)


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (amended(completion(""), error=ERROR), "fell over"),
        (amended(completion("half"), error="the provider fell over"), "fell over"),
        (choosing(message={"content": "half"}, finish_reason="stop", error=ERROR), "fell over"),
        (Response(body=[{"error": ERROR}]), "fell over"),
        (Response(body={"object": "error"} | ERROR), "fell over"),
        (amended(completion("half"), error=ERROR | {"code": 0}), "fell over"),
        (amended(completion("half"), error={"code": 500, "message": "null"}), "(500)"),
        (Response(body={"code": 500, "msg": "it fell over"}), "fell over"),
        (Response(body={"errors": [ERROR], "success": False}), "fell over"),
        (Response(body={"base_resp": {"status_code": 1013, "status_msg": "it fell over"}}), "fell over"),
        (Response(body={"outcome": "it fell over"}), "fell over"),
        (Response(body=b"<p>It fell over"), "fell over"),
        (completion("", "null"), "neither"),
        (choosing(message={}, finish_reason="stop"), "no answer"),
        (choosing(message={"role": "assistant"}, finish_reason="stop"), "no answer"),
        (completion(None, "tool_calls", tool_calls=[]), "no answer"),
        (completion("", None), "neither"),
        (completion(None, "", reasoning="Hm"), "neither"),
    ],
)
def test_a_failure_under_the_status_200_is_retried_and_keeps_its_words(endpoint, response, words):
    endpoint.script = lambda body: response
    (reply,) = ask(endpoint.url, retries=2)
    assert (reply.kind, words in reply.message, len(endpoint.requests)) == ("error", True, 3)


@pytest.mark.parametrize("code", [429, "429", "rate_limit_exceeded"])
def test_a_rate_limit_under_the_status_200_uses_no_retry(endpoint, code):
    limited = amended(completion(""), error={"message": "slow down", "code": code})
    endpoint.script = lambda body: limited if len(endpoint.requests) <= 4 else "2"
    assert ask(endpoint.url, retries=0)[0].text == "2"


@pytest.mark.parametrize(
    "error",
    [None, {}, "", {"code": 0, "message": ""}, {"code": 0, "message": "success"}, {"code": 200}, "None"],
)
def test_a_blank_error_is_none(endpoint, error):
    endpoint.script = lambda body: amended(completion("2"), error=error, model="big-0613")
    assert ask(endpoint.url) == [Generated("key", "2", "stop", 7, 3, served_as="big-0613")]


@pytest.mark.parametrize(
    ("response", "text", "reason"),
    [
        (completion("2", ""), "2", "stop"),
        (completion("2", "STOP"), "2", "stop"),
        *(
            (completion("2", it), "2", "stop")
            for it in ("normal", "end", "finished", "FINISH_REASON_STOP", "null")
        ),
        (completion("2", "FINISH_REASON_LENGTH"), "2", "length"),
        (completion("2", "max_tokens"), "2", "length"),
        (completion("", "stop"), "", "stop"),
        (choosing(message={"role": "assistant"}, finish_reason="length"), "", "length"),
        (
            refusal(
                400, "Could not finish the message because max_tokens or model output limit was reached."
            ),
            "",
            "length",
        ),
    ],
)
def test_an_answer_is_kept_however_its_end_is_spelled(endpoint, response, text, reason):
    endpoint.script = lambda body: response
    replies = ask(endpoint.url, [replace(REQUEST, reasoning="Never")] * 30, concurrency=2)
    assert [(reply.text, reply.finish_reason) for reply in replies] == [(text, reason)] * 30


@pytest.mark.parametrize("reason", ["tool_calls", "stop", None])
def test_calls_of_tools_are_kept(endpoint, reason):
    endpoint.script = lambda body: completion(None, reason, tool_calls=[CALL])
    assert ask(endpoint.url) == [Generated("key", "", "stop", 7, 3, tool_calls=(CALL,))]


@pytest.mark.parametrize(
    "response",
    [
        choosing(finish_reason="content_filter: PROHIBITED_CONTENT"),
        completion("half", "SAFETY"),
        completion("half", "model_context_window_exceeded"),
        Response(400, {"error": {"message": "Invalid prompt.", "code": "invalid_prompt"}}),
        Response(
            400,
            [
                {
                    "error": {
                        "message": "The input token count (9) exceeds the maximum number of "
                        "tokens allowed (8)."
                    }
                }
            ],
        ),
        refusal(400, "Input length (9 tokens) exceeds the maximum allowed length (8 tokens)."),
        Response(body={"error": {"code": 400, "message": "This model's maximum context length is 8 tokens"}}),
    ],
)
def test_a_row_that_can_never_pass_is_rejected_and_stops_no_other(endpoint, response):
    endpoint.script = lambda body: response
    replies = ask(endpoint.url, [REQUEST] * 30, concurrency=2)
    assert ([reply.kind for reply in replies], len(endpoint.requests)) == (["rejected"] * 30, 30)


@pytest.mark.parametrize(("answered", "most"), [(0, 8 + 4), (10, 10 + 64 + 8)])
def test_the_same_complaint_about_every_row_stops_the_task(endpoint, answered, most):
    endpoint.script = lambda body: (
        "2"
        if len(endpoint.requests) <= answered
        else refusal(400, f"no credit (req_{len(endpoint.requests)})")
    )
    with pytest.raises(PermanentError, match=f"{endpoint.url}/chat/completions answers every .*no credit"):
        ask(endpoint.url, [REQUEST] * 500, concurrency=4)
    assert len(endpoint.requests) <= most


def test_quick_complaints_do_not_stop_a_task_whose_answers_are_slow(endpoint):
    def script(body):
        if question_of(body) == "bad":
            return refusal(400, "a bad row")
        endpoint.released.wait(0.3)
        return "2"

    endpoint.script = script
    replies = ask(endpoint.url, [asking("good"), *[asking("bad")] * 30, asking("good")], concurrency=2)
    assert sorted(type(reply).__name__ for reply in replies) == ["Failure"] * 30 + ["Generated"] * 2


@pytest.mark.parametrize(
    ("body", "words", "sent"),
    [
        ({"error": {"code": 400, "message": "no credit"}}, "answers every .*no credit", 9),
        (
            {"error": {"type": "invalid_request_error", "message": "no credit"}},
            "answers every .*no credit",
            9,
        ),
        ({"code": 401, "msg": "who are you"}, "who are you; check the key", 1),
    ],
)
def test_a_refusal_under_the_status_200_stops_the_task_as_any_other(endpoint, body, words, sent):
    endpoint.script = lambda _: Response(body=body)
    with pytest.raises(PermanentError, match=words):
        ask(endpoint.url, [REQUEST] * 100, concurrency=1)
    assert len(endpoint.requests) == sent


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize(
    "datasets",
    [
        [["bad and long"] * 10 + ["good"] * 90],
        [["bad and long"] * 200 + ["good"] * 20 + ["bad and long"]],
        [["bad"] * 20 + ["good and long"] * 20],
        [["bad"] * 20, ["bad"] * 20, ["good"] * 20],
    ],
    ids=["first", "all around", "short", "whole datasets"],
)
def test_a_run_of_refused_rows_keeps_no_good_row_from_being_asked(endpoint, datasets, concurrency):
    endpoint.script = lambda body: refusal(400, "Payload refused") if "bad" in question_of(body) else "2"
    replies = []
    settings = OpenAI.model_validate({"baseURL": endpoint.url, "model": "m", "concurrency": concurrency})
    groups = (
        RequestGroup([asking(text) for text in rows], replies.extend, EngineStats()) for rows in datasets
    )
    EndpointEngine(settings, 1).run(source_of(groups))
    texts = [text for rows in datasets for text in rows]
    assert (sorted(endpoint.asked.elements()), len(replies)) == (sorted(texts), len(texts))
    assert sum(isinstance(reply, Generated) for reply in replies) == sum("good" in text for text in texts)


SENTENCE = "The quick brown fox jumps over the lazy dog, and so it goes on. "


@pytest.mark.parametrize(
    ("text", "tokens"),
    [(SENTENCE * 1600, 2050), (SENTENCE * 300, 4096), ("x" * 100_000, 2050), ("天地玄黄" * 9000, 4098)],
    ids=["long", "a little too long", "one word", "no spaces"],
)
def test_a_prompt_that_the_server_cut_is_rejected(endpoint, text, tokens):
    endpoint.script = lambda body: counted(tokens, 1)
    (reply,) = ask(endpoint.url, [asking(text)])
    assert reply.kind == "rejected"
    assert f"only {tokens:,} tokens" in reply.message
    assert "OLLAMA_CONTEXT_LENGTH" in reply.message


@pytest.mark.parametrize(
    ("text", "response"),
    [
        (SENTENCE * 128, counted(2050, 1)),
        (SENTENCE * 1600, counted(0, 0)),
        (SENTENCE * 1600, counted(None, None)),
        (SENTENCE * 1600, counted(512, 1, prompt_tokens_details={"cached_tokens": 24_000})),
        (SENTENCE * 1600, counted(512, 1, cache_read_input_tokens=24_000)),
        ("=" * 50_000 + " " * 50_000, counted(1024, 1)),
    ],
    ids=["it fits", "zeros", "no counts", "cached", "cached, by another name", "long tokens"],
)
def test_a_small_count_is_not_always_a_cut(endpoint, text, response):
    endpoint.script = lambda body: response
    assert ask(endpoint.url, [asking(text)])[0].text == "2"


@pytest.mark.parametrize("usage", [(150, 20), (200, 50), (1000, 1), (1024, 128), (2000, 100)])
def test_counts_that_a_gateway_made_up_show_no_cut(endpoint, usage):
    endpoint.script = lambda body: counted(*usage)
    assert ask(endpoint.url, [asking(SENTENCE * 1600)])[0].text == "2"


CODE = "    x[123] += f(456)\n"


@pytest.mark.parametrize(
    ("text", "tokens", "is_cut"),
    [
        (CODE * 600, 4096, True),
        ("汉字测试天地玄黄" * 1000, 2050, True),
        ("天地玄黄" * 9000, 3777, True),
        ("ACGT" * 15_000, 4096, True),
        ("(){}[]<>+-" * 10_000, 2050, True),
        (CODE * 405, 4096, False),
        ("汉字测试天地玄黄" * 400, 2050, False),
        ("International infrastructure investments. " * 500, 2048, False),
        ("भारत एक विशाल देश है " * 400, 2100, False),
    ],
    ids=[
        "code",
        "Chinese",
        "odd count",
        "bases",
        "marks",
        "code fits",
        "Chinese fits",
        "words fit",
        "Hindi fits",
    ],
)
def test_ollama_cuts_a_prompt_by_its_tokens_however_few_its_words(endpoint, text, tokens, is_cut):
    endpoint.pages["/v1/models"] = listing("library")
    endpoint.script = lambda body: counted(tokens, 1)
    (reply,) = ask(endpoint.url, [asking(text)])
    assert ("cut the prompt" in reply.message) if is_cut else (reply.text == "2")


@pytest.mark.parametrize(
    ("page", "response", "words"),
    [
        (None, counted(489, 23, "length"), "context of 512 tokens"),
        (listing("llamacpp", meta={"n_ctx": 768}), counted(745, 23, "length"), "768 tokens was full"),
        (listing("vllm", max_model_len=4096), counted(100, 40, "length"), "ends a reply at 40 tokens"),
    ],
)
def test_a_reply_that_the_server_ended_is_not_blamed_on_max_tokens(endpoint, page, response, words):
    endpoint.pages = {"/v1/models": page} if page else {}
    endpoint.script = lambda body: response
    (reply,) = ask(endpoint.url, [asking("Double 1")])
    assert (type(reply), reply.kind, words in reply.message) == (Failure, "rejected", True)


@pytest.mark.parametrize(
    "response",
    [
        counted(448, 64, "length"),
        counted(489, 23, "length", total_tokens=553),
        counted(489, 23, "length", completion_tokens_details={"reasoning_tokens": 41}),
        counted(300, 23, "length"),
        counted(512, 0, "length"),
    ],
)
def test_a_reply_that_used_its_tokens_in_thinking_is_truncated(endpoint, response):
    endpoint.script = lambda body: response
    assert ask(endpoint.url, [asking("Double 1")])[0].finish_reason == "length"


def test_requests_that_fill_a_shared_context_together_are_sent_fewer_at_a_time(endpoint):
    def script(body):
        endpoint.released.wait(0.02)
        return refusal(500, "Context size has been exceeded.") if endpoint.in_flight > 1 else "2"

    endpoint.script = script
    assert [reply.text for reply in ask(endpoint.url, [REQUEST] * 16, retries=0)] == ["2"] * 16
