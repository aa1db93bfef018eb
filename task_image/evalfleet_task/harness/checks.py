"""Refusing a task before its data is fetched, and moving what may run a model's text into the sandbox."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.harness import definitions
from evalfleet_task.harness.execution import executes
from evalfleet_task.harness.workspace import Workspace


def require_runnable(config: Mapping[str, Any], gen_kwargs: Mapping[str, Any], workspace: Workspace) -> None:
    definitions.require_honoured(config, gen_kwargs)
    if config.get("unsafe_code", False) is not False:
        workspace.executor.require_allowed("it is marked unsafe_code")
    if any(item.get("metric") == "code_eval" for item in config.get("metric_list") or ()):
        workspace.stand_in_for_code_eval()


def confine(task: Any, workspace: Workspace) -> bool:
    """Moves the functions that may run a model's text into the sandbox. Returns whether there are any."""
    executor, config = workspace.executor, task.config
    runs: Callable[[object], bool] = partial(executes, is_task_code=workspace.is_task_code)
    is_marked = bool(getattr(task, "UNSAFE_CODE", False))
    if is_marked:
        executor.require_allowed("it is marked unsafe_code")
    # With code_eval, the programs are in the sandbox already. Otherwise nothing says where a task runs them.
    is_opaque = is_marked and not executor.has_code_eval
    filters = [step for pipeline in task._filters for step in pipeline.filters]
    if is_opaque and not is_configured(task):
        raise InvalidInputError("it is a Python class marked unsafe_code, which cannot run in the sandbox")
    if any(map(runs, [*filters, *task.aggregation().values(), type(task).process_results])):
        raise InvalidInputError(
            "a filter, an aggregation or a class of it can run text or start processes, which cannot be done "
            "in the sandbox; move that into a process_results function"
        )
    found = False
    for owner, names in ((vars(config), ["process_results"]), (getattr(task, "_metric_fn_list", {}), None)):
        for name in names or list(owner):
            # The harness keeps a metric's function as its bound __call__.
            function = owner.get(name)
            function = function.__self__ if getattr(function, "__name__", "") == "__call__" else function  # type: ignore[union-attr]
            module = getattr(getattr(function, "func", function), "__globals__", {})
            if runs(function) or (is_opaque and workspace.is_task_code(module.get("__file__"))):
                executor.require_allowed(f"its {name} calls exec or eval, or starts processes")
                owner[name], found = executor.sandboxed(function, workspace.files()), True
    return found


def is_configured(task: Any) -> bool:
    """Whether its file alone defines it, without a class of its own."""
    return hasattr(task, "has_no_class")
