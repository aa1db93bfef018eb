"""evalfleet's commands and controllers. Only the names in `__all__` are public."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalfleet.commands.library.results import IncompleteError, Results, load
    from evalfleet.commands.library.running import run
    from evalfleet.commands.library.tables import Table
    from evalfleet_api.errors import InvalidInputError
    from evalfleet_api.metrics import Metric
    from evalfleet_task.programs.asks import Ask
    from evalfleet_task.programs.own import metrics
    from evalfleet_task.scorers import Grade

__all__ = [
    "Ask",
    "Grade",
    "IncompleteError",
    "InvalidInputError",
    "Metric",
    "Results",
    "Table",
    "load",
    "metrics",
    "run",
]

# Imported on first use, since the operator and the plugin must start without the task side.
_MODULES = {
    "Ask": "evalfleet_task.programs.asks",
    "Grade": "evalfleet_task.scorers",
    "IncompleteError": "evalfleet.commands.library.results",
    "InvalidInputError": "evalfleet_api.errors",
    "Metric": "evalfleet_api.metrics",
    "Results": "evalfleet.commands.library.results",
    "Table": "evalfleet.commands.library.tables",
    "load": "evalfleet.commands.library.results",
    "metrics": "evalfleet_task.programs.own",
    "run": "evalfleet.commands.library.running",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{_MODULES[name]}:{name}")


def __dir__() -> list[str]:
    """Lets a notebook complete the names before they are imported."""
    return sorted({*globals(), *__all__})
