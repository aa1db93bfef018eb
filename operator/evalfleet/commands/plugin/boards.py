"""Builds the boards of a cluster's runs."""

from collections import defaultdict
from datetime import UTC, datetime

from evalfleet.commands.board.build import BoardMaker
from evalfleet.commands.board.view import Board
from evalfleet.commands.plugin.feed import Feed
from evalfleet.control.controllers.site import Site
from evalfleet_api.evalrun import EvalRun
from evalfleet_api.evaltask import EvalTask


class ClusterBoards:
    def __init__(self, runs: Feed[EvalRun], tasks: Feed[EvalTask]) -> None:
        self._runs = runs
        self._tasks = tasks
        self._makers: dict[str, BoardMaker] = {}

    def boards(self) -> list[Board]:
        runs = sorted(self._runs.items(), key=lambda run: (run.metadata.namespace, run.metadata.name))
        owned: defaultdict[str, list[EvalTask]] = defaultdict(list)
        for task in self._tasks.items():
            if owner := task.metadata.controller:
                owned[owner.uid].append(task)
        uids = (run.metadata.uid for run in runs)
        self._makers = {uid: self._makers.get(uid) or BoardMaker(Site("Kubernetes")) for uid in uids}
        now = datetime.now(UTC)
        problem = self._runs.problem or self._tasks.problem
        return [
            self._makers[run.metadata.uid].board(run, owned[run.metadata.uid], now, problem) for run in runs
        ]
