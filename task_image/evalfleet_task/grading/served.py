"""The model names in an endpoint's replies. One score must never mix the answers of two models."""

from collections.abc import Collection

from evalfleet_api.models import Model
from evalfleet_api.text import listing, one_line
from evalfleet_store.rows import Exchange

_LONGEST_NAME = 200
_MOST_NAMES = 32


def mixture(model: Model, names: Collection[str]) -> str | None:
    """The reason, if any, why replies with these names cannot all count as this model's."""
    allowed = model.open_ai.served_as if model.open_ai else None
    if allowed and (others := sorted(set(names) - set(allowed))):
        return (
            f"the endpoint of {model.name} answered as {listing(others)}, which openAI.servedAs does not list"
        )
    if allowed or len(names) < 2:
        return None
    return (
        f"the endpoint of {model.name} has answered as {listing(sorted(names))}, which one score must not "
        "mix. For another model, give it a new revision; for one model with several names, list them in "
        "openAI.servedAs"
    )


class Served:
    """Gathers one model's names and dropped settings from the exchanges of a result."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._names: set[str] = set()
        self._dropped: set[str] = set()

    def add(self, exchange: Exchange) -> None:
        if exchange.served_as:
            self._names.update(exchange.served_as)
        if exchange.dropped_settings:
            self._dropped.update(exchange.dropped_settings)

    @property
    def names(self) -> list[str]:
        return [one_line(name, _LONGEST_NAME) for name in sorted(self._names)[:_MOST_NAMES]]

    @property
    def dropped(self) -> list[str]:
        return sorted(self._dropped)

    def problem(self) -> str | None:
        return mixture(self._model, self._names)

    def warnings(self) -> list[str]:
        settings, warnings = self._model.open_ai, []
        if settings and not settings.served_as:
            # An alias is usually answered under a dated name, and a file's name under its path.
            asked = settings.model.casefold()
            if others := [name for name in self.names if asked not in name.casefold()]:
                warnings.append(f"{listing([settings.model])} was asked for, and {listing(others)} answered")
        if self._dropped:
            refused = " and ".join(self.dropped)
            warnings.append(f"the endpoint of {self._model.name} takes no {refused}, and has used its own")
        return warnings
