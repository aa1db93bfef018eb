"""The files by which Infer tells EvalWatch that it is alive, and which rows are finished."""

import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from evalfleet_api.work import Shard
from evalfleet_store.experiment import Pair, plan_folder
from evalfleet_store.storage import Storage, read_bytes, write_bytes


@contextmanager
def beating(storage: Storage, plan: str, seconds: float) -> Iterator[None]:
    """A heartbeat is a change of content, so clocks need not agree."""
    stop = threading.Event()

    def beat() -> None:
        while True:
            with suppress(OSError):
                write_bytes(storage, _heartbeat_file(plan), secrets.token_hex(8).encode())
            if stop.wait(seconds):
                return

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()


def last_beat(storage: Storage, plan: str) -> bytes | None:
    return read_bytes(storage, _heartbeat_file(plan))


def mark_settled(storage: Storage, plan: str, pair: Pair, shards: Iterable[Shard], pending_rows: int) -> None:
    """Records that this launch will make no more requests for these rows."""
    for shard in shards:
        end = pending_rows if shard.end is None else shard.end
        storage.create(f"{_settled_folder(plan)}/{pair}/{shard.start}-{end}", b"")


def settled_rows(storage: Storage, plan: str) -> dict[Pair, int]:
    """For each pair, the length of the prefix of its pending rows that is settled."""
    ranges: dict[Pair, list[tuple[int, int]]] = {}
    for path in storage.files(_settled_folder(plan)):
        *_, model, dataset, name = path.split("/")
        start, _dash, end = name.partition("-")
        if start.isdecimal() and end.isdecimal():
            ranges.setdefault(Pair(model, dataset), []).append((int(start), int(end)))
    reached = dict.fromkeys(ranges, 0)
    for pair, found in ranges.items():
        for low, high in sorted(found):
            if low <= reached[pair]:
                reached[pair] = max(reached[pair], high)
    return reached


def _heartbeat_file(plan: str) -> str:
    return f"{plan_folder(plan)}/heartbeat"


def _settled_folder(plan: str) -> str:
    return f"{plan_folder(plan)}/settled"
