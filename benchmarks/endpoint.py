"""An API model beside lm-evaluation-harness: one row from start to summary, and the rate of many.

`python benchmarks/endpoint.py [ROWS]`. Both ask the scripted endpoint the same prompts at concurrency 64, and
write a result for each row. Each has run once before, so that its files are cached.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import scripted
from measuring import ENVIRONMENT, EVALFLEET, Figure, cost_of, read_jsonl, report

LATENCY_SECONDS = 0.05
CONCURRENCY = 64
POSSIBLE_RATE = CONCURRENCY / LATENCY_SECONDS
ROWS = 20_000
ONE_ROW_TIMES = 3

PROMPT = "Question: {{question}}\nAnswer:"
# About as long as a question of GSM8K.
QUESTION = (
    "A baker keeps count of the loaves that she sells, and writes each day's total on a slate by the door. "
    "On the day of the fair she sells twice as many as the slate shows. It shows #{}. How many does she sell?"
)


class Run(NamedTuple):
    seconds: float
    traffic: scripted.Traffic
    # For each row: the model's text, and whether it was right.
    results: list[tuple[str, bool]]


def write_rows(folder, rows):
    folder.mkdir()
    lines = (
        json.dumps({"question": QUESTION.format(row), "answer": str(2 * row)}) for row in range(1, rows + 1)
    )
    (folder / "quiz.jsonl").write_text("\n".join(lines))
    return folder


def ours(endpoint, folder):
    dataset = {"path": "quiz.jsonl", "prompt": PROMPT, "answer": "{{answer}}", "scorer": {"type": "Number"}}
    dataset["generation"] = {"maxTokens": 32, "stop": ["Question:"]}
    (folder / "run.yaml").write_text(scripted.manifest(endpoint, dataset))
    cost = cost_of([*EVALFLEET, "run", folder / "run.yaml", "-o", "json"])
    lines = read_jsonl(Path(json.loads(cost.output)["directory"], "results/scripted/quiz.jsonl"))
    results = [(line["output"], line["outcome"] == "correct") for line in lines]
    return Run(cost.seconds, endpoint.traffic(), results)


def peer(endpoint, folder):
    number = [{"function": "regex", "regex_pattern": r"(\d+)"}, {"function": "take_first"}]
    task = {
        "task": "quiz",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "quiz.jsonl")}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": PROMPT,
        "doc_to_target": "answer",
        "generation_kwargs": {"until": ["Question:"], "max_gen_toks": 32},
        "filter_list": [{"name": "number", "filter": number}],
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    (folder / "quiz.yaml").write_text(json.dumps(task))
    output = Path(tempfile.mkdtemp(dir=folder))
    model = f"model=scripted,base_url={endpoint.url}/completions,num_concurrent={CONCURRENCY}"
    command = [sys.executable, "-m", "lm_eval", "run", "--tasks", folder / "quiz.yaml"]
    command += ["--model", "local-completions", "--model_args", f"{model},tokenizer_backend=none"]
    env = ENVIRONMENT | {"HF_DATASETS_CACHE": str(folder / "cache")}
    cost = cost_of([*command, "--log_samples", "--output_path", output], cwd=folder, env=env)
    (samples,) = output.rglob("samples_*.jsonl")
    lines = sorted(read_jsonl(samples), key=lambda line: line["doc_id"])
    results = [(line["resps"][0][0], line["exact_match"] == 1) for line in lines]
    return Run(cost.seconds, endpoint.traffic(), results)


def require_equal(mine, theirs, rows):
    if not rows == mine.traffic.requests == theirs.traffic.requests == len(mine.results):
        raise SystemExit(f"{rows} rows did not take as many requests: {mine.traffic}, {theirs.traffic}")
    if mine.traffic.most_in_flight > CONCURRENCY:
        raise SystemExit(f"more than {CONCURRENCY} requests were in flight: {mine.traffic}")
    if mine.traffic.checksum != theirs.traffic.checksum or mine.results != theirs.results:
        raise SystemExit("evalfleet and the peer differ in their prompts or results")


def one_row(endpoint, folder):
    write_rows(folder, 1)
    ours(endpoint, folder)
    peer(endpoint, folder)
    # Ours is short enough for the machine's noise to matter.
    runs, peers_run = [ours(endpoint, folder) for _ in range(ONE_ROW_TIMES)], peer(endpoint, folder)
    for run in runs:
        require_equal(run, peers_run, rows=1)
    mine, theirs = statistics.median(run.seconds for run in runs), peers_run.seconds
    share = mine / theirs
    yield Figure(
        "one row, API model",
        f"{mine:.2f} s",
        f"peer {theirs:.2f} s",
        f"{share:.0%}",
        "at most 20%",
        share <= 0.2,
    )


def rates(endpoint, folder, rows):
    write_rows(folder, rows)
    mine, theirs = ours(endpoint, folder), peer(endpoint, folder)
    require_equal(mine, theirs, rows)
    for work, seconds, peers_seconds in (
        ("while requests flow", mine.traffic.seconds, theirs.traffic.seconds),
        ("whole process", mine.seconds, theirs.seconds),
    ):
        share, peers_share = (rows / time / POSSIBLE_RATE for time in (seconds, peers_seconds))
        yield Figure(
            f"{rows:,} rows at 50 ms, {work}",
            f"{rows / seconds:,.0f}/s",
            f"peer {rows / peers_seconds:,.0f}/s ({peers_share:.0%})",
            f"{share:.1%} of {POSSIBLE_RATE:,.0f}/s",
            "90%",
            share >= 0.9,
        )


def main(rows=ROWS):
    with tempfile.TemporaryDirectory() as scratch, scripted.serving(LATENCY_SECONDS) as endpoint:
        report([*one_row(endpoint, Path(scratch, "one")), *rates(endpoint, Path(scratch, "many"), int(rows))])


if __name__ == "__main__":
    main(*sys.argv[1:])
