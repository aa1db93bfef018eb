"""From the logits of a step to the few numbers that its jobs need.

All rows are read together, since asking a GPU for one number takes as long as asking it for thousands.
No job is changed, so memory can run out here and nothing is lost.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch

from evalfleet_task.models.huggingface import sampling
from evalfleet_task.models.huggingface.jobs import Job, Scored, Scoring, Writing

# Logits are widened to float32 or float64 this many at a time.
_AT_ONCE = {"cpu": 2**20, "cuda": 2**25}


class Logits(NamedTuple):
    table: torch.Tensor
    # For each job, the lines of the table that it reads, in order. Jobs that share a prefix share lines.
    lines: Sequence[Sequence[int]]


def scores(jobs: Sequence[Job], logits: Logits) -> dict[Scoring, list[Scored]]:
    """For each job's continuations. A job is left out if one is not finite."""
    own = {job: lines for job, lines in zip(jobs, logits.lines, strict=True) if isinstance(job, Scoring)}
    if not own:
        return {}
    wanted = [
        pair
        for job, lines in own.items()
        for continuation in job.continuations
        for pair in zip(lines[-len(continuation) :], continuation, strict=True)
    ]
    table = logits.table
    at, tokens = torch.tensor(wanted, device=table.device).T
    totals = torch.cat([part.float().logsumexp(-1) for part in torch.split(table, _lines_at_once(table))])
    values = iter((table[at, tokens].float() - totals[at]).tolist())
    likeliest = iter((table.argmax(-1)[at] == tokens).tolist())
    found = {
        job: [
            Scored(sum(next(values) for _ in continuation), all([next(likeliest) for _ in continuation]))  # noqa: C419
            for continuation in job.continuations
        ]
        for job in own
    }
    return {job: each for job, each in found.items() if all(math.isfinite(value) for value, _ in each)}


def next_tokens(jobs: Sequence[Job], logits: Logits) -> dict[Writing, int]:
    """A job is left out if its logits are not finite."""
    own = {job: lines[-1] for job, lines in zip(jobs, logits.lines, strict=True) if isinstance(job, Writing)}
    if not own:
        return {}
    table = logits.table
    finite, likeliest = table.amax(-1).isfinite().tolist(), table.argmax(-1).tolist()
    tokens = {job: likeliest[line] for job, line in own.items() if finite[line]}
    groups = defaultdict(list)
    for job in tokens:
        if job.sampling.temperature:
            groups[job.sampling].append(job)
    size = _lines_at_once(table)
    for settings, group in groups.items():
        parts = (group[start : start + size] for start in range(0, len(group), size))
        drawn = [
            sampling.draw(table[[own[job] for job in part]], settings, [job.seed for job in part])
            for part in parts
        ]
        tokens.update(zip(group, torch.cat(drawn).tolist(), strict=True))
    return tokens


def _lines_at_once(table: torch.Tensor) -> int:
    return max(1, _AT_ONCE[table.device.type] // table.shape[1])
