"""`evalfleet lm-eval` beside `lm_eval`, as whole processes with the same command line."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import ENVIRONMENT, EVALFLEET, Figure, cost_of, read_jsonl, report
from works import DATA, SMOL

SUBJECT = "high_school_geography"
# Each has its flags, and how many times as fast evalfleet should be. The batch size is the harness's best.
WORKS = {
    "mmlu": (f"--tasks mmlu_{SUBJECT} --num_fewshot 5 --batch_size 2", 5),
    "one": (f"--tasks mmlu_{SUBJECT} --limit 1", 1),
}


def lay_out(data, root):
    """As the Hub's repository, which `datasets` finds in the working folder first."""
    shutil.copytree(data / "mmlu" / SUBJECT, root / "cais/mmlu" / SUBJECT)
    files = [{"split": split, "path": f"{SUBJECT}/{split}.jsonl"} for split in ("dev", "test")]
    card = json.dumps([{"config_name": SUBJECT, "data_files": files}])
    (root / "cais/mmlu/README.md").write_text(f"---\nconfigs: {card}\n---\n")


def measure(command, flags, data):
    """Each run starts with no stored answer and no cache of the dataset."""
    with tempfile.TemporaryDirectory() as scratch:
        lay_out(data, root := Path(scratch))
        model = ["--model", "hf", "--model_args", f"pretrained={SMOL},dtype=float32", "--device", "cpu"]
        whole = [*command, *model, *flags.split(), "--log_samples", "--output_path", "out"]
        cost = cost_of(whole, cwd=root, env=ENVIRONMENT | {"HF_DATASETS_CACHE": str(root / "cache")})
        (samples,) = root.glob("out/*/samples_*.jsonl")
        return cost, [(row["prompt_hash"], row["acc"]) for row in read_jsonl(samples)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=list(WORKS), help=f"some of {', '.join(WORKS)}")
    parser.add_argument("--data", type=Path, default=DATA)
    options, figures = parser.parse_args(), []
    for name in options.works:
        flags, target = WORKS[name]
        ours, our_rows = measure([*EVALFLEET, "lm-eval"], flags, options.data)
        theirs, their_rows = measure([sys.executable, "-m", "lm_eval"], flags, options.data)
        if our_rows != their_rows:
            sys.exit(f"{flags}: the prompts or the grades differ, so the times say nothing")
        speed = theirs.seconds / ours.seconds
        costs = (f"{cost.seconds:.1f} s, {cost.megabytes:,.0f} MB" for cost in (ours, theirs))
        figures.append(Figure(flags, *costs, f"{speed:.2f} times as fast", str(target), speed >= target))
    report(figures)


if __name__ == "__main__":
    main()
