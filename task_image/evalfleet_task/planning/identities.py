"""Decides which stored answers belong to a model.

A local model's pin settles that. An endpoint's pin has only the name that the manifest uses, and two servers
may both call their model `default`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.hashing import digest
from evalfleet_api.models import Model
from evalfleet_store.keys import Pin, model_identity, pod_contents
from evalfleet_store.plans import Plan
from evalfleet_task.models.openai import pin_of
from evalfleet_task.planning import first_release

_NO_REVISION = "has no revision to vouch for its weights"


@dataclass(frozen=True)
class Identified:
    identity: str
    # The model names whose answers under this identity may be reused. None means all.
    aliases: frozenset[str] | None = None
    # Why the model neither reads from a station nor publishes to one.
    apart_because: str | None = None


class _Named(NamedTuple):
    """What a model's name stands for in one launch."""

    model: Model
    pin: Pin
    identity: str


def identify(
    model: Model, pin: Pin, spec: EvalRunSpec, earlier: Sequence[Plan], experiment_id: str
) -> Identified:
    """`earlier` are the experiment's plans, the newest first."""
    usual = model_identity(pin, experiment_id)
    if model.answers:
        return Identified(usual, apart_because="has answers that were made elsewhere")
    if model.open_ai is None:
        return Identified(usual, apart_because=None if pin.shareable else _NO_REVISION)
    history = [
        _Named(plan.spec.model(name), planned.pin, planned.identity)
        for plan in earlier
        for name, planned in plan.models.items()
    ]
    identity = _given_before(model.name, pin, history) or usual
    if first_release.has_anothers_answers(model.name, pin, identity, earlier):
        identity = usual if identity != usual else digest([usual, pin.source])[: len(usual)]

    now = {
        other.name: _Named(other, theirs, identity)
        for other in (*spec.models, *spec.judges_at_work)
        if other.open_ai and (theirs := pin_of(other)).identity == pin.identity
    }
    before = {one.model.name: one for one in reversed(history) if one.identity == identity}
    # Stored answers came from a name's earlier address, and new ones will come from its current one.
    different = _other_models(model, pin, (before | now).values(), now)
    aliases = frozenset([model.name, *before]).difference(
        different, _other_models(model, pin, before.values(), now)
    )
    if not pin.shareable:
        return Identified(identity, aliases, _NO_REVISION)
    if different or identity != usual:
        whose = different[0] if different else "another"
        return Identified(identity, aliases, f"has the model and revision of {whose}, at another place")
    return Identified(identity, aliases)


def _given_before(name: str, pin: Pin, history: Sequence[_Named]) -> str | None:
    """An identity that an earlier plan gave is kept, so that the stored keys stay valid."""
    own = [one for one in history if one.model.name == name]
    for one in own:
        # With a revision, a model stays the same at any address.
        is_same = one.pin.identity == pin.identity if pin.shareable else one.pin == pin
        if is_same or first_release.differs_only_by_a_key(one.pin, pin):
            return one.identity
    taken = {one.identity for one in own}
    return next((one.identity for one in history if one.pin == pin and one.identity not in taken), None)


def _other_models(model: Model, pin: Pin, others: Iterable[_Named], in_spec: Iterable[str]) -> list[str]:
    """The names that may stand for other weights."""
    assert model.open_ai is not None
    here, moved_from, pod = model.open_ai.base_url, model.open_ai.moved_from, pod_contents(model)
    # A plan does not store the values of a manifest's variables, so they cannot be compared.
    has_unseen_values = "***" in str(pod.get("env"))

    def is_alike(other: _Named) -> bool:
        assert other.model.open_ai is not None
        # Another model may have taken the address that this one has left.
        places = [here] if other.model.name in in_spec else [here, moved_from or here]
        is_there = (other.model.open_ai.base_url or "").rstrip("/") in {
            (url or "").rstrip("/") for url in places
        }
        return other.pin == pin and is_there and pod_contents(other.model) == pod and not has_unseen_values

    return [other.model.name for other in others if other.model.name != model.name and not is_alike(other)]
