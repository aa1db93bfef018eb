"""Requests that arise while the endpoint engine runs."""

import threading

from evalfleet_api.endpoints import OpenAI
from evalfleet_store.requests import GenerationRequest
from evalfleet_task.models.openai.engine import EndpointEngine
from support.conversations import Conversations
from support.endpoint import question_of


def engine_at(endpoint, concurrency):
    return EndpointEngine(OpenAI(baseURL=endpoint.url, model="m", concurrency=concurrency), 1)


def turns(count):
    def next_request(row, replies):
        talk = [{"role": "user", "content": f"{row} {len(replies)}"}]
        return GenerationRequest("one key for all", talk, 8) if len(replies) < count else None

    return next_request


def test_every_turn_of_many_rows_fills_the_concurrency_on_any_thread_and_in_every_run(endpoint):
    together = threading.Barrier(8, timeout=30)

    def echo_once_all_are_in_flight(body):
        together.wait()
        return question_of(body)

    endpoint.script = echo_once_all_are_in_flight
    engine = engine_at(endpoint, 8)
    for _ in range(2):
        talks = Conversations(range(8), turns(3))
        thread = threading.Thread(target=engine.run, args=[talks])
        thread.start()
        thread.join()
        texts = {row: [reply.text for reply in replies] for row, replies in talks.replies.items()}
        assert texts == {row: [f"{row} {turn}" for turn in range(3)] for row in range(8)}
        assert talks.threads == {thread}


def test_a_request_that_another_thread_adds_is_sent_with_no_delivery_to_prompt_it(endpoint):
    talks, has_come = Conversations(["first"], turns(1)), threading.Event()

    def wait_for_the_second(body):
        if question_of(body) == "first 0":
            threading.Timer(0.1, talks.ask, ["second"]).start()
            return str(has_come.wait(30))
        has_come.set()
        return "second"

    endpoint.script = wait_for_the_second
    engine_at(endpoint, 2).run(talks)
    assert [reply.text for [reply] in talks.replies.values()] == ["True", "second"]
