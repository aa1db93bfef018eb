"""How the variables of a judge's pods reach the Plan pod, which checks the judge before any model is asked.

Each judge's get a prefix, since two judges may fill one name from different Secrets.
"""

import re
from typing import Any

from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.pods import PodSettings, layer_pods

_NETWORK = re.compile(r"(https?|no)_proxy|SSL_CERT_(FILE|DIR)", re.IGNORECASE)
# Half of what a pod's settings may hold.
_MOST_VARIABLES, _MOST_SOURCES = 64, 16


def prefix_of(judge: int) -> str:
    """By its place among the judges at work."""
    return f"EVALFLEET_JUDGE_{judge}_"


def for_plan(spec: EvalRunSpec) -> PodSettings | None:
    """None if the Plan pod needs no more than its own, or cannot hold them all."""
    own = layer_pods(spec.eval_runner.pod)
    env: list[dict[str, Any]] = []
    sources: list[dict[str, Any]] = []
    for place, judge in enumerate(spec.judges_at_work if spec.mode == "All" else ()):
        pod, prefix = layer_pods(spec.infer_runner.pod, judge.pod), prefix_of(place)
        if judge.open_ai is None or (pod.env, pod.env_from) == (own.env, own.env_from):
            continue
        keys = judge.open_ai.key_variables
        for item in pod.env or ():
            if (name := str(item.get("name"))) in keys or _NETWORK.fullmatch(name):
                env.append(_optional(item) | {"name": prefix + name})
        for item in pod.env_from or ():
            sources.append(_optional(item) | {"prefix": f"{prefix}{item.get('prefix', '')}"})
    if not (env or sources) or len(env) > _MOST_VARIABLES or len(sources) > _MOST_SOURCES:
        return None
    return PodSettings(env=env or None, env_from=sources or None)


def _optional(item: dict[str, Any]) -> dict[str, Any]:
    """A Secret that is absent must not hold up a Plan pod that turns out not to need it."""
    references = ("secretKeyRef", "configMapKeyRef", "secretRef", "configMapRef")
    return {
        field: _optional(value) | ({"optional": True} if field in references else {})
        if isinstance(value, dict)
        else value
        for field, value in item.items()
    }
