"""Documents that are longer than the window, on a Completions endpoint."""

import pytest

from evalfleet_store.requests import Failure, LikelihoodRequest
from support.endpoint import Response, listing, refusal
from support.endpoint_engine import ask

pytestmark = pytest.mark.usefixtures("short_pauses")

BOS = ord("^")


def tokenizing(opening):
    def tokenize(body):
        return Response(body={"tokens": [*opening * body["add_special_tokens"], *body["prompt"].encode()]})

    return tokenize


def echoing(body, added=()):
    """A token costs more the later it stands, so a score shows how much context each token had."""
    tokens = [*added, *body["prompt"], 0]
    table = {"tokens": list(map(chr, tokens)), "token_logprobs": [None, *range(-1, -len(tokens), -1)]}
    return Response(
        body={"choices": [{"text": "", "logprobs": table}], "usage": {"prompt_tokens": len(tokens) - 1}}
    )


@pytest.fixture
def server(endpoint):
    endpoint.script, endpoint.posted_pages["/tokenize"] = echoing, tokenizing([BOS])
    return endpoint


def score(server, text="abcdefghi", prefix="", **settings):
    [reply] = ask(server.url, [LikelihoodRequest("key", prefix, text, 4)], api="Completions", **settings)
    return reply


@pytest.mark.parametrize(
    ("opening", "prefix", "text", "windows", "cost"),
    [
        ([BOS], "", "abcdefghi", ["^^abc", "cdefg", "efghi"], 10 + 10 + 7),
        ([BOS], "", "^abc", ["^^abc"], 10),
        ([], "$", "abcde", ["$abcd", "abcde"], 10 + 4),
        ([], "$", "", [], 0),
    ],
)
def test_each_token_is_scored_once(server, opening, prefix, text, windows, cost):
    server.posted_pages["/tokenize"] = tokenizing(opening)
    assert score(server, text, prefix, tokensPerMinute=10**7).log_likelihood == -cost
    assert [bytes(body["prompt"]).decode() for body in server.requests] == windows


@pytest.mark.parametrize(
    ("tokenize", "prefix", "words"),
    [
        (None, "", "no page /tokenize"),
        (lambda _: Response(body={"tokens": []}), "", "no page /tokenize"),
        (tokenizing([]), "", "set openAI.prefixToken"),
        (tokenizing([]), "<s>", "is 3 tokens"),
    ],
)
def test_nothing_is_scored_unless_the_tokens_are_known(server, tokenize, prefix, words):
    server.posted_pages["/tokenize"] = tokenize
    server.script = pytest.fail
    reply = score(server, prefix=prefix)
    assert (type(reply), reply.kind, server.requests) == (Failure, "error", [])
    assert words in reply.message


def test_a_server_that_adds_a_token_of_its_own_gives_no_score(server):
    server.script = lambda body: echoing(body, added=[BOS])
    assert "did not echo the tokens" in score(server).message


def test_a_window_must_fit_the_servers_context(server):
    server.pages["/v1/models"] = listing("vllm", max_model_len=5)
    assert "a window of at most 3" in score(server).message


def test_tokenizing_is_tried_again(server):
    faults = [refusal(503)]
    server.posted_pages["/tokenize"] = lambda body: faults.pop() if faults else tokenizing([BOS])(body)
    assert score(server).output_tokens == 10
