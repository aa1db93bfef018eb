"""Keeps a run alive in every lane, and plays the cards on them."""

import time

from evalfleet.control import names
from support.faults.api import OURS
from support.faults.deck import ASKING, DELETE_FINISHED, LANES
from support.faults.striking import Target
from support.waiting import wait_until

# Several times what the slowest recovery and a whole run take together.
_PATIENCE_SECONDS = 300


class Game:
    def __init__(self, api, runs, striker, witness):
        self.strikes = []
        self._api, self._runs, self._striker, self._witness = api, runs, striker, witness
        self._live = {}
        self._began = self._last = time.monotonic()

    def play(self, hand):
        hand = list(hand)
        while hand:
            what = f"a target for one of {[(card.kind, card.moment, card.lanes) for card in hand]}"
            hand.remove(wait_until(lambda: self._play_one(hand), what, _PATIENCE_SECONDS, 0.2))

    def finish(self):
        self._witness.hurry.set()
        wait_until(lambda: not self._look(), "the last runs to end", _PATIENCE_SECONDS)

    def _play_one(self, hand):
        in_turn = [card for card in hand if not card.is_fleeting][:1]
        # The moments that are left come at a run's start or end.
        (self._witness.hurry.clear if in_turn else self._witness.hurry.set)()
        self._look()
        if in_turn or not self._live:
            for lane in LANES if in_turn else {lane for card in hand for lane in card.lanes[:1]}:
                self._live[lane] = self._live.get(lane) or self._runs.start(lane)

        targets = self._targets()
        due = [card for card in in_turn if time.monotonic() >= self._last + card.pause]
        for card in (*(card for card in hand if card.is_fleeting), *due):
            for target in targets:
                if self._suits(card, target) and (strike := self._striker.strike(card, target)):
                    self.strikes.append(strike)
                    self._last = time.monotonic()
                    print(f"{strike.at - self._began:6.1f} s  {strike.kind} ({card.moment}): {strike.target}")
                    return card
        return None

    def _look(self):
        """The runs that are still alive."""
        self._striker.tend()
        for lane, run in list(self._live.items()):
            status = self._api.call("GET", OURS, f"evalruns/{run.name}").get("status", {})
            assert status.get("phase") != "Failed", f"{run.name}: {status['message']}"
            if status.get("phase") == "Succeeded":
                del self._live[lane]
        return self._live

    def _targets(self):
        lanes = {run.name: lane for lane, run in self._live.items()}
        tasks = self._api.list(OURS, "evaltasks", labelSelector=f"{names.RUN_LABEL} in ({','.join(lanes)})")
        targets = [
            Target(lanes[task["spec"]["run"]], task)
            for task in tasks
            if "status" in task and "deletionTimestamp" not in task["metadata"]
        ]
        # Those that were struck least come first.
        struck = [strike.target for strike in self.strikes]
        return sorted(
            (target for target in targets if target.attempt not in {s.victim for s in self.strikes}),
            key=lambda target: sum(name.startswith(target.task["metadata"]["name"]) for name in struck),
        )

    def _suits(self, card, target):
        if target.lane not in card.lanes:
            return False
        if card.moment == ASKING:
            return self._witness.is_asking(target.attempt)
        phases = ("Succeeded",) if card.kind == DELETE_FINISHED else ("Queued", "Running")
        return target.task["spec"]["stage"] == card.moment and target.task["status"].get("phase") in phases
