"""Log-likelihoods from an endpoint that echoes, in the ways that servers spell tokens."""

import re

import pytest

from evalfleet_api.endpoints import OpenAI
from evalfleet_store.requests import LikelihoodRequest
from evalfleet_task.models.base import answer
from evalfleet_task.models.openai.engine import EndpointEngine
from support.endpoint import Response


def tokens_of(text):
    """Words with their space, blank lines whole, and any other character by its bytes."""
    found = re.findall(r" ?[A-Za-z]+|\n+$|.", text, re.S)
    return [part for word in found for part in ([word] if word.isascii() else [word] * len(word.encode()))]


def echoing(spell=lambda token: token, opening=(), generated=("!",), unlisted=0):
    def script(body):
        prompt = [*opening, *map(spell, tokens_of(body["prompt"]))]
        # Powers of two, so that a sum tells which tokens are in it.
        values = [None, *(-(2.0**place) for place in range(1, len(prompt) + len(generated)))]
        values = values if not opening else [None, *(value / 2 for value in values[1:])]
        tokens = [*prompt, *generated]
        tops = [None, *({"best": value if place < 2 else 0} for place, value in enumerate(values[1:]))]
        table = {"tokens": tokens, "token_logprobs": values, "top_logprobs": tops, "text_offset": [-1] * 99}
        choice = {"text": body["prompt"] + "".join(generated), "logprobs": table, "finish_reason": "length"}
        return Response(body={"choices": [choice], "usage": {"prompt_tokens": len(prompt) + unlisted}})

    return script


def ask(endpoint, context, *continuations):
    replies = []
    engine = EndpointEngine(OpenAI(baseURL=endpoint.url, model="m", api="Completions", concurrency=4), 1)
    answer(engine, [LikelihoodRequest(end, context, end) for end in continuations], replies.extend)
    return sorted(replies, key=lambda reply: reply.key)


SERVERS = {
    "plain": echoing(),
    "with BOS": echoing(opening=["<s>"]),
    "ends at once": echoing(generated=()),
    "hides BOS and EOS": echoing(generated=[""], unlisted=1),
    "drops spaces": echoing(spell=lambda token: token.removeprefix(" ")),
    "garbles bytes": echoing(spell=lambda token: token if token.isascii() else "\ufffd"),
    "hides bytes": echoing(spell=lambda token: token if token.isascii() else ""),
}


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize(
    ("context", "continuation", "places"),
    [
        ("It is", " very hot", [2, 3]),
        ("It is ", "hot", [2]),
        ("It is ho", "t now", [2, 3]),
        ("It is\n\n", "A", [2, 3, 4]),
        ("It is:", "中", [3, 4, 5]),
        ("It 中", " hot", [5]),
    ],
)
def test_a_choice_is_scored_from_the_first_token_that_differs(
    endpoint, server, context, continuation, places
):
    endpoint.script = SERVERS[server]
    (reply,) = ask(endpoint, context, continuation)
    assert reply.log_likelihood == -sum(2.0**place for place in places)


def test_the_context_is_asked_alone_only_in_doubt_and_then_once(endpoint):
    endpoint.script = echoing()
    short, long = ask(endpoint, "It is", " a", " b c")
    assert (len(endpoint.requests), short.greedy, long.greedy) == (2, True, False)
    ask(endpoint, "It was ", "a", "b", "c")
    assert (len(endpoint.requests), endpoint.asked["It was "]) == (6, 1)


def test_a_first_token_with_nothing_before_it_is_an_error_and_no_score(endpoint):
    endpoint.script = echoing()
    assert ask(endpoint, "I", "t is")[0].kind == "error"


@pytest.mark.parametrize("table", [None, {"tokens": ["!"], "token_logprobs": [-1]}])
def test_a_server_that_does_not_echo_is_told_apart_and_not_asked_every_row(endpoint, table):
    endpoint.script = lambda body: Response(body={"choices": [{"text": "!", "logprobs": table}]})
    replies = ask(endpoint, "It is", *(f" {number}" for number in range(100)))
    assert {"gives no log-probabilities" in reply.message for reply in replies} == {True}
    assert (len(replies), len(endpoint.requests) <= 12) == (100, True)
