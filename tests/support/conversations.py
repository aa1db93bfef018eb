"""A source of many one-request groups, in which each delivery asks its row's next turn."""

import threading
from collections import deque
from functools import partial

from evalfleet_task.models.base import RequestGroup
from evalfleet_task.reporting.collector import EngineStats


class Conversations:
    """`next_request(row, replies)` gives a row's next request, or None when the row is finished."""

    def __init__(self, rows, next_request):
        self.replies = {row: [] for row in rows}
        self.threads = set()
        self._next_request = next_request
        self._groups, self._stats = deque(), EngineStats()
        for row in rows:
            self.ask(row)

    def __call__(self):
        return self._groups.popleft() if self._groups else None

    def ask(self, row):
        if request := self._next_request(row, self.replies.setdefault(row, [])):
            self._groups.append(RequestGroup([request], partial(self._deliver, row), self._stats))

    def _deliver(self, row, replies):
        self.threads.add(threading.current_thread())
        self.replies[row] += replies
        self.ask(row)
