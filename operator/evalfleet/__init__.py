"""evalfleet's commands and controllers. Only the names in `__all__` are public: they are for programs."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalfleet_api.metrics import Metric
    from evalfleet_task.programs.asks import Ask
    from evalfleet_task.programs.own import metrics
    from evalfleet_task.scorers import Grade

__all__ = ["Ask", "Grade", "Metric", "metrics"]

# Imported on first use, since the operator and the plugin must start without the task side.
_MODULES = {
    "Ask": "evalfleet_task.programs.asks",
    "Grade": "evalfleet_task.scorers",
    "Metric": "evalfleet_api.metrics",
    "metrics": "evalfleet_task.programs.own",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{_MODULES[name]}:{name}")
