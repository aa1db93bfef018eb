"""Why a request has no answer to reuse, told by comparing with the experiment's last plan."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property

from pydantic import JsonValue

from evalfleet_task.store.experiment import Experiment, Pair
from evalfleet_task.store.formats import DamagedError
from evalfleet_task.store.keys import Pin
from evalfleet_task.store.plans import Plan, read_keys, read_plan


class History:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment

    def explainer(self, pair: Pair, pin: Pin, settings: Mapping[str, JsonValue]) -> Callable[[str], str]:
        """Gives the reason for a pending key."""
        if not self._plans:
            return lambda _: "the experiment is new"
        found = (
            (plan.models[pair.model].pin, planned)
            for plan in self._plans
            for planned in plan.pairs
            if planned.pair == pair and pair.model in plan.models
        )
        earlier_pin, earlier = next(found, (None, None))
        if earlier_pin is None or earlier is None:
            return lambda _: "this model has not been asked this dataset here"
        if changed := _differences(earlier_pin.identity, pin.identity):
            return lambda _: f"the model changed ({changed})"
        if changed := _differences(earlier.settings, settings):
            return lambda _: f"the settings changed ({changed})"
        try:
            asked = read_keys(self._experiment.storage, earlier)
        except (OSError, EOFError, ValueError):
            return lambda _: "no answer is stored"
        return lambda key: (
            "the last launch left it unanswered" if key in asked else "the prompt is new or changed"
        )

    def pins(self) -> list[tuple[str, Pin]]:
        """All that each model name has stood for."""
        return [(name, model.pin) for plan in self._plans for name, model in plan.models.items()]

    @cached_property
    def _plans(self) -> list[Plan]:
        """Newest first. No answer is lost with a damaged one, so it stops nothing."""
        plans = []
        for name in self._experiment.plans():
            with suppress(DamagedError):
                plans.append(read_plan(self._experiment, name))
        return sorted(filter(None, plans), key=lambda plan: plan.created, reverse=True)


def _differences(before: Mapping[str, JsonValue], after: Mapping[str, JsonValue]) -> str:
    return ", ".join(name for name in {**before, **after} if before.get(name) != after.get(name))
