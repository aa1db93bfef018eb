"""What an endpoint sees in any minute."""

from hypothesis import given
from hypothesis import strategies as st

from evalfleet_api.endpoints import OpenAI
from evalfleet_task.models.openai.limits import Limits
from support.manifests import served
from support.world import World, pair


def limits(now=0, peers=1, **settings):
    return Limits(OpenAI(baseURL="http://localhost/v1", model="m", **settings), peers, now)


def send(limits, costs, now=0):
    for cost in costs:
        now = max(now, limits.due(cost))
        limits.spend(cost, now)
        yield now, cost


def busiest_minute(sent, weigh):
    return max(sum(weigh(cost) for at, cost in sent if start <= at <= start + 60) for start, _ in sent)


@given(st.integers(1, 4), st.integers(4, 40), st.lists(st.integers(1, 250), min_size=1, max_size=80))
def test_no_minute_holds_more_than_either_limit(peers, requests, costs):
    tasks = [limits(peers=peers, requestsPerMinute=requests, tokensPerMinute=1000) for _ in range(peers)]
    sent = [item for task in tasks for item in send(task, costs)]
    assert busiest_minute(sent, lambda _: 1) <= requests
    assert busiest_minute(sent, lambda cost: cost) <= 1000


def test_short_tasks_one_after_another_keep_to_it_too():
    sent = [(0, 0)]
    for _ in range(50):
        now = sent[-1][0]
        sent += send(limits(now, requestsPerMinute=6), [1], now)
    assert busiest_minute(sent[1:], lambda _: 1) == 6


def test_nearly_all_of_a_limit_is_used():
    *_, (took, _) = send(limits(requestsPerMinute=600), [1] * 600)
    assert took < 62
    *_, (took, _) = send(limits(tokensPerMinute=100_000), [1000] * 100)
    assert took < 62


def test_one_long_request_does_not_slow_those_after_it():
    *_, (took, _) = send(limits(tokensPerMinute=30_000), [29_000] + [600] * 200)
    assert took < 6.1 * 61


def test_a_prompts_tokens_are_guessed_high_and_then_learnt():
    paced = limits(tokensPerMinute=10_000)
    prompt = paced.measure("word " * 100)
    assert paced.prompt_tokens(prompt) == 500
    paced.learn(prompt, charged=500, counted=100)
    assert 100 <= paced.prompt_tokens(prompt) < 120
    assert paced.prompt_tokens(paced.measure("1234567890" * 50)) >= 500

    before = paced.due(10)
    paced.learn(prompt, charged=110, counted=5110)
    assert (paced.due(10) - before >= 30, paced.prompt_tokens(prompt) > 2000) == (True, True)


def test_a_request_that_no_minute_can_hold_is_refused_with_the_remedy():
    paced = limits(peers=2, tokensPerMinute=1000)
    assert "is 500; raise that, or lower" in paced.objection(paced.measure("Hello"), 500)


async def test_a_limit_is_divided_only_into_shares_that_hold_a_request():
    infer = {"partitioner": {"type": "NumWorker", "numWorker": 4}}
    world = World(models=[served("http://llm/v1", "m", tokensPerMinute=12_000)], infer=infer)
    await world.plan(pairs=[pair(100).model_copy(update={"pending_tokens": 100 * 4100})])
    assert [task.spec.peers for task in world.tasks("Infer")] == [1] * 4
    assert len(world.tasks("Infer", "Running")) == 1
