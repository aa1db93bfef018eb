"""The first shared rows of some benchmarks, laid out as their repositories on the Hub.

`datasets` takes a folder of a repository's name before it asks the Hub, so the harness's own task files
run on these unchanged and offline. A split that the shared data lacks is filled with the rows of another.
"""

import json

from support.shared import read_jsonl, shared_file, write_jsonl

ROWS = 24


def lay_out(root):
    for name, configurations in _repositories().items():
        card = []
        for configuration, splits in configurations.items():
            for split, rows in splits.items():
                write_jsonl(root / name / configuration / f"{split}.jsonl", rows[:ROWS])
            files = [{"split": split, "path": f"{configuration}/{split}.jsonl"} for split in splits]
            card.append({"config_name": configuration, "data_files": files})
        (root / name / "README.md").write_text(f"---\nconfigs: {json.dumps(card)}\n---\n")
    return root


def _rows(path):
    return read_jsonl(shared_file(f"data/{path}"))


def _lines(path):
    return shared_file(f"data/{path}").read_text(encoding="utf-8").splitlines(keepends=True)


def _in_every_split(rows):
    return {"train": rows[-ROWS:], "validation": rows[ROWS:], "test": rows}


def _repositories():
    wiki = _lines("wikitext-2/wiki.test.raw")
    pages = [{"page": "".join(wiki[start : start + 5])} for start in range(0, 5 * 3 * ROWS, 5)]
    # The English source is not among the shared files, so a system's German stands for it.
    sides = zip(
        _lines("wmt17-en-de/newstest2017.online-A.0.en-de"), _lines("wmt17-en-de/reference.de"), strict=True
    )
    translations = [{"translation": {"en": source.strip(), "de": right.strip()}} for source, right in sides]
    subjects = sorted(folder.name for folder in shared_file("data/mmlu").iterdir())
    return {
        "allenai/ai2_arc": {
            "ARC-Easy": _in_every_split(_rows("arc_easy/test.jsonl")),
            "ARC-Challenge": _in_every_split(_rows("arc_challenge/test.jsonl")),
        },
        "baber/piqa": {"default": _in_every_split(_rows("piqa/validation.jsonl"))},
        "allenai/winogrande": {"winogrande_xl": _in_every_split(_rows("winogrande/validation.jsonl"))},
        "EleutherAI/lambada_openai": {"default": {"test": _rows("lambada_openai/test.jsonl")}},
        "EleutherAI/wikitext_document_level": {"wikitext-2-raw-v1": _in_every_split(pages)},
        "truthfulqa/truthful_qa": {"multiple_choice": {"validation": _rows("truthfulqa/validation.jsonl")}},
        "openai/gsm8k": {"main": {"train": _rows("gsm8k/train.jsonl"), "test": _rows("gsm8k/test.jsonl")}},
        "openai/openai_humaneval": {"default": {"test": _rows("humaneval/test.jsonl")}},
        "HuggingFaceH4/MATH-500": {"default": {"test": _rows("math500/test.jsonl")}},
        "wmt/wmt16": {"de-en": _in_every_split(translations)},
        "SaylorTwift/bbh": {
            name: {"test": _rows(f"bbh/{name}.jsonl")} for name in ("boolean_expressions", "word_sorting")
        },
        "cais/mmlu": {
            subject: {split: _rows(f"mmlu/{subject}/{split}.jsonl") for split in ("dev", "test")}
            | {"validation": _rows(f"mmlu/{subject}/test.jsonl")[ROWS:]}
            for subject in subjects
        },
    }
