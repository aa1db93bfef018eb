"""Partitioners, which cut one model's unanswered rows into tasks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.reports import PairReport
from evalfleet_api.stages import MAX_TASKS, Partitioner
from evalfleet_api.work import MAX_SHARDS, Shard

DEFAULT_MIN_TASK_SIZE = 16
MAX_SHARDS_OF_A_MODEL = 10 * MAX_TASKS
MAX_SHARDS_OF_A_RUN = 100 * MAX_TASKS

Tasks = list[list[Shard]]


def partition(settings: Partitioner, pairs: Sequence[PairReport]) -> Tasks:
    """Every pending row is in exactly one task, and no task is empty."""
    pending = [pair for pair in pairs if pair.pending_rows]
    match settings.type:
        case "Naive":
            tasks = group([Shard(dataset=pair.dataset, end=pair.pending_rows) for pair in pending], settings)
        case "NumWorker":
            tasks = _num_worker(settings, pending)
        case "Size":
            tasks = _as_planned(pending) if settings.cost == "Tokens" else _size(settings, pending)
    if any(len(task) > MAX_SHARDS for task in tasks):
        raise InvalidInputError(f"a task would get over {MAX_SHARDS:,} shards; make the partitioner's larger")
    require_few_enough(len(tasks))
    return tasks


def require_few_enough(tasks: int, shards: int = 0) -> None:
    if tasks > MAX_TASKS:
        raise InvalidInputError(f"a run takes at most {MAX_TASKS:,} tasks; have the partitioners cut fewer")
    if shards > MAX_SHARDS_OF_A_RUN:
        raise InvalidInputError(f"a run takes at most {MAX_SHARDS_OF_A_RUN:,} shards; make them larger")


def group(shards: Sequence[Shard], settings: Partitioner | None) -> Tasks:
    """The Naive partitioner: whole datasets, `n` to a task."""
    size = (settings.n if settings else None) or 1
    return [list(shards[start : start + size]) for start in range(0, len(shards), size)]


def spread(workers: int, pairs: Sequence[PairReport]) -> Partitioner:
    """The default: no more tasks than workers, and none so small that loading the model is all it does."""
    rows = sum(pair.pending_rows for pair in pairs)
    tasks = max(1, min(workers, rows // DEFAULT_MIN_TASK_SIZE))
    # Each task gets the same share of every dataset, so they end together whatever a row costs.
    splits = min(tasks, max(1, MAX_SHARDS_OF_A_MODEL // len(pairs)))
    return Partitioner(type="NumWorker", num_worker=tasks, num_split=splits, min_task_size=1)


def _num_worker(settings: Partitioner, pairs: Sequence[PairReport]) -> Tasks:
    workers = settings.num_worker or 8
    splits = settings.num_split or workers
    least = settings.min_task_size or DEFAULT_MIN_TASK_SIZE
    shards = _bounded(
        shard for pair in pairs for shard in _cut(pair, max(ceil(pair.pending_rows / splits), least))
    )
    if settings.strategy == "split":
        return [[shard] for shard in shards]
    return [shards[worker::workers] for worker in range(min(workers, len(shards)))]


def _size(settings: Partitioner, pairs: Sequence[PairReport]) -> Tasks:
    """OpenCompass's rule: large datasets are cut evenly, and the rest fill tasks from the largest down."""
    limit = settings.task_size

    def cost(pair: PairReport) -> int:
        return max(1, pair.pending_requests) * (1 if pair.ranks_choices else settings.gen_task_coef or 20)

    def step(pair: PairReport) -> int:
        # A row that costs more than the limit still gets a task.
        most = max(1, limit * pair.pending_rows // cost(pair))
        return ceil(pair.pending_rows / ceil(pair.pending_rows / most))

    # Each shard of a large dataset is charged the whole limit, so it gets a task to itself.
    charges = {pair.dataset: min(cost(pair), limit) for pair in pairs}
    tasks: Tasks = []
    room = 0
    for shard in _bounded(
        shard for pair in sorted(pairs, key=cost, reverse=True) for shard in _cut(pair, step(pair))
    ):
        if settings.strategy == "split" or charges[shard.dataset] > room:
            tasks.append([])
            room = limit
        tasks[-1].append(shard)
        room -= charges[shard.dataset]
    return tasks


def _as_planned(pairs: Sequence[PairReport]) -> Tasks:
    """Cuts by tokens need the cost of every row, which no report could carry, so Plan has made them."""
    tasks: defaultdict[int, list[Shard]] = defaultdict(list)
    for pair in pairs:
        for piece in pair.pieces:
            tasks[piece.task].append(Shard(dataset=pair.dataset, start=piece.start, end=piece.end))
    return [tasks[number] for number in sorted(tasks)]


def _cut(pair: PairReport, step: int) -> Iterator[Shard]:
    for start in range(0, pair.pending_rows, step):
        yield Shard(dataset=pair.dataset, start=start, end=min(start + step, pair.pending_rows))


def _bounded(shards: Iterator[Shard]) -> list[Shard]:
    taken = list(islice(shards, MAX_SHARDS_OF_A_MODEL + 1))
    if len(taken) > MAX_SHARDS_OF_A_MODEL:
        raise InvalidInputError(
            f"the partitioner cuts over {MAX_SHARDS_OF_A_MODEL:,} shards for one model; make them larger"
        )
    return taken
