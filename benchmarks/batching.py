"""The engine beside transformers' own continuous batching, on GSM8K's prompts. Loading is left out."""

import argparse
import gc
import time
from pathlib import Path

import torch
from measuring import Figure, read_jsonl, report
from transformers import AutoModelForCausalLM, AutoTokenizer, ContinuousBatchingConfig, GenerationConfig
from works import DATA, NEW_TOKENS, SMOL

from evalfleet_api.models import Model
from evalfleet_store.requests import GenerationRequest
from evalfleet_task.models.base import answer
from evalfleet_task.models.huggingface import open_engine, open_prompter


def read_prompts(data, rows):
    train, test = (read_jsonl(data / "gsm8k" / f"{split}.jsonl") for split in ("train", "test"))
    shots = "".join(f"Question: {row['question']}\nAnswer: {row['answer']}\n\n" for row in train[:3])
    return [f"{shots}Question: {row['question']}\nAnswer:" for row in test[:rows]]


def ours(prompts, options):
    model = Model.model_validate(
        {"name": "m", "huggingFace": {"path": options.model, "dtype": options.dtype}}
    )
    engine = open_engine(model, open_prompter(model, Path(), None).pin, Path())
    requests = [GenerationRequest(str(row), prompt, options.tokens) for row, prompt in enumerate(prompts)]
    replies, began = [], time.perf_counter()
    answer(engine, requests, replies.extend)
    seconds = time.perf_counter() - began
    return seconds, [reply.text for reply in sorted(replies, key=lambda reply: int(reply.key))]


def theirs(prompts, options):
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    cuda = torch.cuda.is_available()
    network = AutoModelForCausalLM.from_pretrained(
        options.model, dtype=options.dtype, device_map="cuda" if cuda else "cpu"
    )
    end = tokenizer.eos_token_id
    greedy = GenerationConfig(max_new_tokens=options.tokens, do_sample=False, eos_token_id=end)
    # On a CPU it would take most of the machine's memory. Flash attention would need a download.
    modest = {} if cuda else {"max_memory_percent": 0.2, "max_batch_tokens": 512}
    batching = ContinuousBatchingConfig(auto_switch_to_flash=False, **modest)
    began = time.perf_counter()
    outputs = network.generate_batch(tokenizer(prompts)["input_ids"], greedy, batching)
    seconds = time.perf_counter() - began
    written = {tuple(each.prompt_ids): each.generated_tokens for each in outputs.values()}
    return seconds, [
        tokenizer.decode([token for token in written[tuple(tokenizer.encode(prompt))] if token != end])
        for prompt in prompts
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--model", default=SMOL)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--rows", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=NEW_TOKENS)
    options = parser.parse_args()
    prompts = read_prompts(options.data, options.rows)
    seconds, texts = ours(prompts, options)
    gc.collect()
    torch.cuda.empty_cache()
    other, expected = theirs(prompts, options)
    same = sum(a == b for a, b in zip(texts, expected, strict=True))
    work = f"{len(prompts)} rows, {options.tokens} new tokens, {same} texts equal"
    times = f"{seconds:.1f} s", f"{other:.1f} s", f"{other / seconds:.2f} times as fast"
    report([Figure(work, *times, "1", seconds <= other)])


if __name__ == "__main__":
    main()
