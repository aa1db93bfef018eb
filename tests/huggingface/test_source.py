"""Requests that arise while the engine runs, and a prompter that is opened again from its pin."""

from dataclasses import replace

import pytest

from evalfleet_api.errors import PermanentError
from evalfleet_store.requests import GenerationRequest
from evalfleet_task.models.base import RequestGroup, source_of
from evalfleet_task.models.kinds import reopen_prompter
from evalfleet_task.reporting.collector import EngineStats
from huggingface.harness import (
    GENERATIONS,
    Oracle,
    ask,
    edit_json,
    engine_for,
    model_at,
    prompter_for,
    watch_inputs,
)
from support.conversations import Conversations

pytestmark = pytest.mark.slow


def turn(row, replies):
    if len(replies) < 3:
        said = "".join(f"{len(reply.text) % 10}" for reply in replies)
        return GenerationRequest(f"{row}/{len(replies)}", f"Row {row} {said}", 2 + row % 3)
    return None


def test_the_turns_of_many_rows_share_their_passes(each_batching):
    engine, oracle = engine_for(each_batching), Oracle(each_batching)
    passes, talks = watch_inputs(engine), Conversations(range(10, 30), turn)
    engine.run(talks)
    for row, replies in talks.replies.items():
        assert [reply.text for reply in replies] == [oracle.text(turn(row, replies[:n])) for n in range(3)]
    assert len(passes) <= 3 * 4


def test_a_next_turn_joins_the_running_batch(llama):
    def short_turns_beside_a_long_one(row, replies):
        turns, tokens = (1, 20) if row == "long" else (5, 2)
        return GenerationRequest(f"{row}{len(replies)}", row, tokens) if len(replies) < turns else None

    engine, talks = engine_for(llama), Conversations(["long", "short"], short_turns_beside_a_long_one)
    passes = watch_inputs(engine)
    engine.run(talks)
    assert (len(talks.replies["short"]), len(passes)) == (5, 20)


def test_each_group_that_asks_for_a_key_gets_its_reply(llama):
    engine, first, second = engine_for(llama), [], []
    requests = [*GENERATIONS, replace(GENERATIONS[0], key="too long", max_tokens=10**6)]
    groups = [(requests, first.extend), ([], pytest.fail), (requests[2:], second.extend)]
    engine.run(source_of(RequestGroup(*group, EngineStats()) for group in groups))
    expected = ask(engine, requests)
    assert (sorted(first, key=str), sorted(second, key=str)) == (
        sorted(expected, key=str),
        sorted(expected[2:], key=str),
    )


def test_a_reopened_prompter_is_the_pinned_one_and_reads_no_weights(folder):
    edit_json(
        folder / "tokenizer_config.json", chat_template="{{ strftime_now('%Y') }}{{ messages[0].content }}"
    )
    planned, talk = prompter_for(folder), [{"role": "user", "content": "Hello"}]
    (folder / "model.safetensors").write_bytes(b"Only loading the engine reads this.")
    again = reopen_prompter(model_at(folder.name), planned.pin, folder.parent)
    assert (again.pin, again.chats, again.window) == (planned.pin, True, planned.window)
    assert again.render_chat(talk) == planned.render_chat(talk) == "2025Hello"
    assert again.count_tokens([talk]) == planned.count_tokens([talk])

    edit_json(folder / "tokenizer_config.json", chat_template="{{ messages[0].content }}")
    with pytest.raises(PermanentError, match=r"tokenizer_config\.json .* changed after the run was planned"):
        reopen_prompter(model_at(folder.name), planned.pin, folder.parent)
