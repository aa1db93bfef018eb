"""`evalfleet run` beside `lm_eval`, as whole processes on the same prompts, with results checked equal."""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download
from measuring import ENVIRONMENT, EVALFLEET, Figure, cost_of, read_jsonl, report
from transformers import AutoTokenizer
from works import DATA, GPT2, SMOL, WORKS

HERE = Path(__file__).resolve().parent
MOST_TOKENS = 1.15
TOLERANCE = 1e-3


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("works", nargs="*", default=list(WORKS), help=f"some of {', '.join(WORKS)}")
    add("--data", type=Path, default=DATA, help="holds BENCHMARK/[SUBSET/]SPLIT.jsonl")
    add("--model", help=f"a folder or an id; default {SMOL}, and {GPT2} for generation")
    add("--dtype", default="float32", help="in any other, differences are reported and not refused")
    add("--gpu", action="store_true")
    add("--rows", type=int, help="in place of each work's own number")
    add("--sizes", type=int, nargs="+", help="the batch sizes that the harness tries")
    add("--sample", type=int, help="on how many rows it tries them")
    return parser.parse_args()


def read_rows(folder, pattern):
    (file,) = folder.glob(pattern)
    return read_jsonl(file)


def run_ours(work, model, folder, options):
    """Its cost, its rows, and the tokens that it fed."""
    (folder / "run.yaml").write_text(work.manifest(options.data, model, options.dtype, int(options.gpu)))
    cost = cost_of([*EVALFLEET, "run", "run.yaml"], cwd=folder)
    logs = "".join(log.read_text() for log in folder.glob("outputs/*/*/logs/infer/m/*.out"))
    fed = sum(int(tokens.replace(",", "")) for tokens in re.findall(r"Fed ([\d,]+) tokens", logs))
    return cost, read_rows(folder, "outputs/*/*/results/m/*.jsonl"), fed


def run_peer(work, model, folder, options):
    """Its cost, its rows, and its batch size."""
    task, device = folder / "task.yaml", "cuda" if options.gpu else "cpu"
    task.write_text(work.peer_task(options.data))
    env, size = ENVIRONMENT | {"HF_DATASETS_CACHE": str(folder.parent / "datasets")}, work.sizes[0]
    if len(work.sizes) > 1:
        trial = [sys.executable, "-P", HERE / "peer_batch.py", model, options.dtype, device, task]
        *_, times, size = cost_of([*trial, work.sample, *work.sizes], env=env).output.splitlines()
        print(f"{work.title}: the harness on {work.sample} rows, by batch size: {times}", flush=True)
    command = [sys.executable, "-m", "lm_eval", "run", "--model", "hf", "--device", device, "--tasks", task]
    command += ["--model_args", f"pretrained={model},dtype={options.dtype}", "--batch_size", size]
    command += ["--limit", work.rows, "--log_samples", "--output_path", "peer"]
    cost = cost_of(command, cwd=folder, env=env)
    # A row comes once for each filter.
    rows = {row["doc_id"]: row for row in read_rows(folder, "peer/*/samples_*.jsonl")}
    return cost, [rows[index] for index in sorted(rows)], size


def agreement(work, ours, theirs):
    """In words, and whether they count as equal."""
    pairs = list(zip(ours, theirs, strict=True))
    if len(pairs) != work.rows or any(a["prompt"] != b["arguments"]["gen_args_0"]["arg_0"] for a, b in pairs):
        sys.exit(f"{work.title}: the two were not given the same {work.rows} prompts")
    if work.generates:
        same = sum(a["output"] == b["resps"][0][0] for a, b in pairs)
        return f"{same} of {len(pairs)} texts equal", same == len(pairs)
    worst = max(
        abs(value - float(reply[0][0]))
        for a, b in pairs
        for value, reply in zip(a["logLikelihoods"], b["resps"], strict=True)
    )
    same = sum(a["scores"]["accuracy"] == b["acc"] for a, b in pairs)
    return f"{same} of {len(pairs)} grades equal, within {worst:.1e}", same == len(
        pairs
    ) and worst < TOLERANCE


def fewest_tokens(work, model, ours, theirs):
    """Every distinct prefix once. A last token is scored or generated, and never fed."""
    encode = AutoTokenizer.from_pretrained(model).encode
    requests = [request for row in theirs for request in row["arguments"].values()]
    if work.generates:
        texts = [encode(request["arg_0"]) for request in requests]
    else:
        texts = [encode(request["arg_0"] + request["arg_1"])[:-1] for request in requests]
    prefixes = {}
    for text in texts:
        before = None
        for token in text:
            before = prefixes.setdefault((before, token), len(prefixes))
    return len(prefixes) + sum(row["usage"]["outputTokens"] - 1 for row in ours if work.generates)


def measure(work, folder, options):
    model = options.model or (GPT2 if work.generates else SMOL)
    if not Path(model).is_dir():
        snapshot_download(model, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    peer, theirs, size = run_peer(work, model, folder, options)
    cost, ours, fed = run_ours(work, model, folder, options)
    words, equal = agreement(work, ours, theirs)
    if not equal and options.dtype == "float32":
        sys.exit(f"{work.title}: the results differ, so the times say nothing: {words}")
    print(f"{work.title}: {words}", flush=True)

    speed, least = peer.seconds / cost.seconds, fewest_tokens(work, model, ours, theirs)
    times = f"{cost.seconds:.1f} s", f"{peer.seconds:.1f} s, batch {size}", f"{speed:.2f} times as fast"
    yield Figure(work.title, *times, f"{work.times_as_fast}", speed >= work.times_as_fast)
    if work.rows > 1:
        tokens = f"{fed:,}", f"{least:,} at least", f"{fed / least:.3f} times"
        yield Figure("  tokens fed", *tokens, f"{MOST_TOKENS}", least <= fed <= MOST_TOKENS * least)
    if work.rows > 1 and not options.gpu:
        share = cost.megabytes / peer.megabytes
        memory = f"{cost.megabytes:,.0f} MB", f"{peer.megabytes:,.0f} MB", f"{share:.2f} times"
        yield Figure("  peak memory", *memory, "1", share <= 1)


def main():
    options = parse_arguments()
    options.data = options.data.resolve()
    if not options.data.is_dir():
        sys.exit(f"There are no benchmark rows in {options.data}; name their folder with --data")
    chosen = {name: getattr(options, name) for name in ("rows", "sizes", "sample") if getattr(options, name)}
    figures = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.works:
            (folder := Path(scratch, name)).mkdir()
            figures += measure(WORKS[name]._replace(**chosen), folder, options)
    report(figures)


if __name__ == "__main__":
    main()
