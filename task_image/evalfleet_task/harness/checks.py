"""Refusing a task before its data is fetched, and moving what may run a model's text into the sandbox."""

from collections.abc import Mapping
from typing import Any

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.harness import definitions
from evalfleet_task.harness.workspace import Workspace

# The harness's own metrics, those of the Hub, and our stand-in for code_eval.
_TRUSTED = ("lm_eval.api.", "evaluate.", "evalfleet_task.")


def require_runnable(config: Mapping[str, Any], gen_kwargs: Mapping[str, Any], workspace: Workspace) -> None:
    definitions.require_honoured(config, gen_kwargs)
    if config.get("unsafe_code", False) is not False:
        workspace.executor.require_allowed("it is marked unsafe_code")
    if any(item.get("metric") == "code_eval" for item in config.get("metric_list") or ()):
        workspace.stand_in_for_code_eval()


def confine(task: Any, workspace: Workspace) -> bool:
    """Moves the functions that may run a model's text into the sandbox. Returns whether there are any."""
    executor, scanner = workspace.executor, workspace.scanner()
    reach_of = scanner.reach_of
    is_marked = bool(getattr(task, "UNSAFE_CODE", False))
    if is_marked:
        executor.require_allowed("it is marked unsafe_code")
        if not is_configured(task):
            raise InvalidInputError(
                "it is a Python class marked unsafe_code, which cannot run in the sandbox"
            )
    filters = [step for pipeline in task._filters for step in pipeline.filters]
    for reach in map(reach_of, [*filters, *task.aggregation().values(), type(task).process_results]):
        if reach.executes or (is_marked and reach.libraries and not reach.uses_code_eval):
            raise InvalidInputError(
                "a filter, an aggregation or a class of it can run text or start processes, which cannot be "
                "done in the sandbox; move that into a process_results function"
            )
    found = False
    for owner, names in (
        (vars(task.config), ["process_results"]),
        (getattr(task, "_metric_fn_list", {}), None),
    ):
        for name in names or list(owner):
            # The harness keeps a metric's function as its bound __call__.
            function: Any = owner.get(name)
            function = function.__self__ if getattr(function, "__name__", "") == "__call__" else function
            if not callable(function) or str(getattr(function, "__module__", "")).startswith(_TRUSTED):
                continue
            # With code_eval, the programs are in the sandbox already. Otherwise nothing says where a
            # marked task runs them.
            reach = reach_of(function)
            if reach.executes or (is_marked and not reach.uses_code_eval):
                executor.require_allowed(f"its {name} can run text or start processes")
                owner[name], found = executor.sandboxed(function, scanner), True
    return found


def is_configured(task: Any) -> bool:
    """Whether its file alone defines it, without a class of its own."""
    return hasattr(task, "has_no_class")
