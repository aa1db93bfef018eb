"""Prints the batch size at which lm-evaluation-harness is quickest on the first rows of a task.

python peer_batch.py MODEL DTYPE DEVICE TASK.yaml ROWS SIZE...
"""

import sys
import time

import torch
from lm_eval.evaluator import simple_evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager


def main(path, dtype, device, task, rows, *sizes):
    model, manager = HFLM(path, dtype=dtype, device=device), TaskManager(include_defaults=False)

    def seconds(size, limit):
        model.batch_size_per_gpu, began = size, time.perf_counter()
        try:
            simple_evaluate(model, tasks=[task], limit=limit, task_manager=manager, bootstrap_iters=0)
        except torch.OutOfMemoryError:
            return float("inf")
        return time.perf_counter() - began

    # The first pass also pages the weights in.
    seconds(1, 1)
    times = {int(size): seconds(int(size), int(rows)) for size in sizes}
    print(", ".join(f"{size}: {value:.1f} s" for size, value in times.items()))
    print(min(times, key=times.get))


if __name__ == "__main__":
    main(*sys.argv[1:])
