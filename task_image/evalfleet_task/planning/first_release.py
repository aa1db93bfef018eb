"""Interprets the plans of release 0.1.0, to decide which stored answers belong to an endpoint."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalfleet_api.endpoints import without_keys
from evalfleet_store.keys import Pin
from evalfleet_store.plans import Plan


def has_anothers_answers(name: str, pin: Pin, identity: str, plans: Sequence[Plan]) -> bool:
    """Whether the model reused answers that came from another address. `plans` are newest first."""
    places: list[Pin] = []
    for plan in reversed(plans):
        here = {other: model for other, model in plan.models.items() if model.identity == identity}
        # Only that release left `chat_template` out.
        if name in here and here[name].pin == pin and here[name].chat_template is None:
            pairs = (pair for pair in plan.report.pairs if pair.model == name)
            reused = any(pair.pending_requests + pair.from_station < pair.requests for pair in pairs)
            return reused and bool(places) and pin not in places
        if name in here and pin.shareable:
            # The model was asked under this name, and its revision vouches for the move.
            return False
        places += [model.pin for model in here.values()]
    return False


def differs_only_by_a_key(earlier: Pin, pin: Pin) -> bool:
    """Whether the pins differ only by an API key, which has since had to move to a variable."""
    keyless = _keyless(earlier.identity)
    address, now = (str(one.source.get("baseURL")) for one in (earlier, pin))
    if without_keys({"baseURL": address})["baseURL"] != address:
        address, now = address.partition("?")[0], now.partition("?")[0]
    elif keyless == earlier.identity:
        return False
    is_there = address == now and earlier.source.get("headers") == pin.source["headers"]
    return keyless == pin.identity and (pin.shareable or is_there)


def _keyless(identity: Mapping[str, Any]) -> dict[str, Any]:
    body, words = identity.get("extraBody", {}), identity.get("launch", [])
    masked = without_keys({"extraBody": body, "launch": {"command": words}})
    hidden = masked["launch"]["command"]
    kept = {
        "extraBody": {field: value for field, value in body.items() if masked["extraBody"][field] == value},
        # Drop the key and the option before it.
        "launch": [
            word for at, word in enumerate(words) if hidden[at] == word and hidden[at + 1 : at + 2] != ["***"]
        ],
    }
    return {part: value for part, value in {**identity, **kept}.items() if value or part not in kept}
