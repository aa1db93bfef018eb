"""Real models against the recorded results of lm-evaluation-harness."""

import pytest

from evalfleet_store.requests import GenerationRequest, LikelihoodRequest
from evalfleet_task.models.huggingface import open_engine, open_prompter
from huggingface.harness import ask, model_at
from support.shared import GPT2, SMOL, read_jsonl, shared_file

pytestmark = [pytest.mark.slow, pytest.mark.model, pytest.mark.parametrize("batch_size", [1, 5])]


def open_both(path, root, batch_size):
    model = model_at(path, chatTemplate="Never", batchSize=batch_size)
    prompter = open_prompter(model, root, None)
    return prompter, open_engine(model, prompter.pin, root)


@pytest.mark.parametrize(("name", "count"), [("arc_easy_0shot", 2), ("mmlu_5shot", 2)])
def test_log_likelihoods_agree(tmp_path, batch_size, name, count):
    rows = read_jsonl(shared_file(f"reference/{name}.jsonl"))[:count]
    prompter, engine = open_both(SMOL, tmp_path, batch_size)
    requests = [
        LikelihoodRequest(f"{row['row']}{choice}", row["context"], choice)
        for row in rows
        for choice in row["continuations"]
    ]
    replies = ask(engine, requests)
    expected = [value for row in rows for value in row["loglikelihoods"]]
    assert [reply.log_likelihood for reply in replies] == pytest.approx(expected, abs=1e-3)
    assert [reply.greedy for reply in replies] == [value for row in rows for value in row["is_greedy"]]
    assert prompter.count_tokens([row["context"] for row in rows]) == [row["context_tokens"] for row in rows]


@pytest.mark.parametrize(("path", "name"), [(SMOL, "gsm8k_5shot_greedy"), (GPT2, "gpt2_gsm8k_3shot_greedy")])
def test_greedy_text_agrees(tmp_path, batch_size, path, name):
    # The shortest outputs are the quickest: one that may be empty, and one that is not.
    rows = sorted(read_jsonl(shared_file(f"reference/{name}.jsonl")), key=lambda row: len(row["output"]))
    rows = [rows[0], next(row for row in rows[1:] if row["output"])]
    requests = [
        GenerationRequest(str(row["row"]), row["prompt"], row["max_new_tokens"], stop=tuple(row["stop"]))
        for row in rows
    ]
    _, engine = open_both(path, tmp_path, batch_size)
    assert [reply.text for reply in ask(engine, requests)] == [row["output"] for row in rows]
