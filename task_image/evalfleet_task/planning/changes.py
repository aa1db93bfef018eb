"""Explains why a request has no answer to reuse, by comparing with the experiment's last plan."""

from collections.abc import Callable, Mapping, Sequence

from pydantic import JsonValue

from evalfleet_store.experiment import Pair
from evalfleet_store.keys import Pin
from evalfleet_store.plans import Plan, read_keys
from evalfleet_store.storage import Storage


def explainer(
    storage: Storage, plans: Sequence[Plan], pair: Pair, pin: Pin, settings: Mapping[str, JsonValue]
) -> Callable[[str], str]:
    """Returns a function that gives the reason for a pending key. `plans` are newest first."""
    if not plans:
        return lambda _: "the experiment is new"
    found = (
        (plan.models[pair.model].pin, planned)
        for plan in plans
        for planned in plan.pairs
        if planned.pair == pair and pair.model in plan.models
    )
    earlier_pin, earlier = next(found, (None, None))
    if earlier_pin is None or earlier is None:
        return lambda _: "this model has not been asked this dataset here"
    if changed := _differences(earlier_pin.identity, pin.identity):
        return lambda _: f"the model changed ({changed})"
    if not pin.shareable and (changed := _differences(earlier_pin.source, pin.source)):
        remedy = "; if only its server has moved, set openAI.movedFrom" if changed == "baseURL" else ""
        return lambda _: f"the model has no revision, and is reached otherwise ({changed}){remedy}"
    if changed := _differences(earlier.settings, settings):
        return lambda _: f"the settings changed ({changed})"
    try:
        asked = read_keys(storage, earlier)
    except (OSError, EOFError, ValueError):
        asked = set()
    if not asked:
        return lambda _: "no answer is stored"
    return lambda key: (
        "the last launch left it unanswered" if key in asked else "the prompt is new or changed"
    )


def _differences(before: Mapping[str, JsonValue], after: Mapping[str, JsonValue]) -> str:
    return ", ".join(name for name in {**before, **after} if before.get(name) != after.get(name))
