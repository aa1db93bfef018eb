"""Reduces a step's logits to the log-likelihoods and next tokens that its jobs need.

All rows are read together, since fetching one number from a GPU takes as long as fetching thousands. No job
is changed, so running out of memory here loses nothing.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from evalfleet_task.models.huggingface import sampling
from evalfleet_task.models.huggingface.jobs import Generating, Job, Scored, Scoring

# Logits are widened to float32 or float64 this many at a time.
_AT_ONCE = {"cpu": 2**20, "cuda": 2**25}


class Logits(NamedTuple):
    # The tables are computed lazily, so that all logits of a long continuation are never held at once.
    tables: Iterable[torch.Tensor]
    # The lines that each job reads, numbered through all tables. Jobs may share lines.
    lines: Sequence[Sequence[int]]


def read(jobs: Sequence[Job], logits: Logits) -> tuple[dict[Scoring, list[Scored]], dict[Generating, int]]:
    """The score of each continuation, and the next tokens. Jobs whose logits are not finite are left out."""
    lines = dict(zip(jobs, logits.lines, strict=True))
    writing = {job: own[-1] for job, own in lines.items() if isinstance(job, Generating)}
    # A (line, token) pair for each token of each continuation.
    scoring = {
        job: [list(zip(own[-len(tokens) :], tokens, strict=True)) for tokens in job.continuations]
        for job, own in lines.items()
        if isinstance(job, Scoring)
    }
    wanted = {cell for continuations in scoring.values() for cells in continuations for cell in cells}
    found: dict[tuple[int, int], Scored] = {}
    tokens: dict[Generating, int] = {}
    here = range(0)
    for table in logits.tables:
        here = range(here.stop, here.stop + len(table))
        if cells := [cell for cell in wanted if cell[0] in here]:
            found.update(zip(cells, _score(table, cells, here.start), strict=True))
        if own := {job: line - here.start for job, line in writing.items() if line in here}:
            tokens |= _next_tokens(table, own)
        del table
    scores = {
        job: [_total([found[cell] for cell in cells]) for cells in each] for job, each in scoring.items()
    }
    finite = {job: each for job, each in scores.items() if all(math.isfinite(value) for value, _ in each)}
    return finite, tokens


def _score(table: torch.Tensor, cells: list[tuple[int, int]], first_line: int) -> Iterable[Scored]:
    lines, tokens = torch.tensor(cells, device=table.device).T
    lines = lines - first_line
    totals = torch.cat([part.float().logsumexp(-1) for part in torch.split(table, _lines_at_once(table))])
    values, is_likeliest = table[lines, tokens].float() - totals[lines], table.argmax(-1)[lines] == tokens
    return map(Scored, values.tolist(), is_likeliest.tolist())


def _total(tokens: list[Scored]) -> Scored:
    return Scored(sum(token.log_likelihood for token in tokens), all(token.greedy for token in tokens))


def _next_tokens(table: torch.Tensor, own: dict[Generating, int]) -> dict[Generating, int]:
    finite, likeliest = table.amax(-1).isfinite().tolist(), table.argmax(-1).tolist()
    tokens = {job: likeliest[line] for job, line in own.items() if finite[line]}
    groups = defaultdict(list)
    for job in tokens:
        if job.sampling.temperature or job.sampling.repetition_penalty:
            groups[job.sampling].append(job)
    size = _lines_at_once(table)
    for settings, group in groups.items():
        parts = (group[start : start + size] for start in range(0, len(group), size))
        drawn = [_choose(table[[own[job] for job in part]], settings, part) for part in parts]
        tokens.update(zip(group, torch.cat(drawn).tolist(), strict=True))
    return tokens


def _choose(logits: torch.Tensor, settings: sampling.Sampling, jobs: Sequence[Generating]) -> torch.Tensor:
    if penalty := settings.repetition_penalty:
        logits = sampling.penalised(logits, penalty, [job.seen for job in jobs])
    if not settings.temperature:
        return logits.argmax(-1)
    return sampling.draw(logits, settings, [job.seed for job in jobs])


def _lines_at_once(table: torch.Tensor) -> int:
    return max(1, _AT_ONCE[table.device.type] // table.shape[1])
