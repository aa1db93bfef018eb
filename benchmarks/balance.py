"""How evenly do the partitioners share out a skewed mix of datasets?

Each task is run for real, one after another on one thread, with the model loaded once. The figure is the
longest task over the mean, in tokens fed to the model and in CPU time.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import torch

from evalfleet.control.partitioners import partition
from evalfleet_api.summary import format_table
from evalfleet_api.work import TaskFile
from evalfleet_store.experiment import find_experiment
from evalfleet_store.plans import read_pending_rows, read_plan
from evalfleet_store.storage import FileStorage
from evalfleet_task.models.base import answer
from evalfleet_task.models.kinds import open_engine
from evalfleet_task.tasks import PlanTask

MODEL = {"name": "m", "huggingFace": {"path": "distilbert/distilgpt2"}}
MAX_TASK_TOKENS = 10_000
# Each task's best time counts: the first pass also pages the weights in.
ROUNDS = 2
WORDS = "river stone market engine winter garden letter bridge signal forest copper island".split()  # noqa: SIM905


def write_mix(folder):
    draw = random.Random(0)

    def text(words):
        return " ".join(draw.choices(WORDS, k=words))

    def dataset(name, prompts, **fields):
        rows = [{"q": prompt, "options": draw.sample(WORDS, 4), "label": 0} for prompt in prompts]
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        ranked = {"method": "LogLikelihood", "choicesFrom": "options", "answer": "A"}
        return {"name": name, "path": f"{name}.jsonl", "prompt": "{{ q }}"} | (fields or ranked)

    passages = [text(draw.randint(200, 500)) for _ in range(30)]
    generated = {"answer": "{{ label }}", "generation": {"maxTokens": 24}}
    return [
        dataset("growing", [text(10 + row * row // 30) for row in range(120)]),
        dataset("passages", [f"{passage} {text(10)}" for _ in range(4) for passage in passages]),
        dataset("short", [text(12) for _ in range(400)]),
        dataset("few-long", [text(700) for _ in range(8)]),
        dataset("generated", [text(draw.randint(10, 80)) for _ in range(96)], **generated),
    ]


def measure(folder, datasets, name, partitioner):
    """The tokens and CPU seconds of each task."""
    manifest = {"models": [MODEL], "datasets": datasets, "infer": {"partitioner": partitioner}}
    place = {"run": "bench", "plan": "p", "work_dir": ".", "experiment": name, "root": str(folder)}
    report = PlanTask(TaskFile(stage="Plan", manifest=manifest, **place)).run()
    experiment = find_experiment(FileStorage(folder), name)
    plan = read_plan(experiment, "p")
    engine = open_engine(plan.spec.models[0], plan.models["m"].pin, folder, peers=1)

    def cost(task):
        tokens, began = engine.tokens_fed, time.process_time()
        for shard in task:
            rows = read_pending_rows(experiment.storage, plan.pair("m", shard.dataset), [shard])
            answer(engine, [request for row in rows for request in row], lambda replies: None)
        return engine.tokens_fed - tokens, time.process_time() - began

    tasks = partition(plan.spec.infer_partitioner, report.pairs)
    rounds = [[cost(task) for task in tasks] for _ in range(ROUNDS)]
    return [min(costs) for costs in zip(*rounds, strict=True)]


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        datasets = write_mix(folder)
        size = {"type": "Size", "cost": "Tokens", "maxTaskSize": MAX_TASK_TOKENS}
        by_tokens = measure(folder, datasets, "tokens", size)
        by_rows = measure(folder, datasets, "rows", {"type": "NumWorker", "numWorker": len(by_tokens)})
    table = [["partitioner", "tasks", "tokens fed", "longest/mean tokens", "longest/mean time", "seconds"]]
    for name, costs in (("Size, cost Tokens", by_tokens), ("NumWorker", by_rows)):
        tokens, seconds = zip(*costs, strict=True)
        ratios = [f"{max(values) / fmean(values):.2f}" for values in (tokens, seconds)]
        table.append(
            [
                name,
                str(len(costs)),
                f"{sum(tokens):,}",
                *ratios,
                " ".join(f"{value:.1f}" for value in seconds),
            ]
        )
    sys.stdout.write(format_table(table) + "\n")


if __name__ == "__main__":
    main()
