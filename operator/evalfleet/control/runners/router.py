"""Combines several runners, for a run whose stages use different ones."""

from collections.abc import Sequence

from evalfleet.control.runners.base import Attempt, Observation, Output, Queued, Runner, Running
from evalfleet_api.evaltask import EvalTask


class Router:
    def __init__(self, first: Runner, *others: Runner) -> None:
        """A task goes to the first runner that takes it."""
        self.pace = first.pace
        self._runners = (first, *others)

    def takes(self, task: EvalTask) -> bool:
        return any(runner.takes(task) for runner in self._runners)

    def claim_gpus(self, attempt: Attempt) -> bool:
        return self._for(attempt).claim_gpus(attempt)

    async def submit(self, attempt: Attempt, *, peers: int) -> Queued | Running:
        return await self._for(attempt).submit(attempt, peers=peers)

    async def poll(self, attempts: Sequence[Attempt]) -> dict[str, Observation]:
        seen: dict[str, Observation] = {}
        for runner in self._runners:
            seen |= await runner.poll([attempt for attempt in attempts if self._for(attempt) is runner])
        return seen

    async def read(self, attempt: Attempt, *, ended: bool) -> Output:
        return await self._for(attempt).read(attempt, ended=ended)

    async def cancel(self, attempt: Attempt) -> None:
        await self._for(attempt).cancel(attempt)

    def _for(self, attempt: Attempt) -> Runner:
        return next(runner for runner in self._runners if runner.takes(attempt.task))
