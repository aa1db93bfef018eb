"""Benchmark rows and reference results that are kept beside the repository, not in it."""

import json
import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("EVALFLEET_TEST_DATA", REPOSITORY.parent / "shared"))

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
DISTILGPT2 = "distilbert/distilgpt2"


def shared_file(path):
    file = SHARED / path
    if not file.exists():
        pytest.skip(f"{path} is not in {SHARED}; set EVALFLEET_TEST_DATA to the folder that holds it")
    return file


def read_jsonl(path):
    with Path(path).open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path
