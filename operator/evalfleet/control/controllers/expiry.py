"""When a finished run is deleted."""

from datetime import datetime

from evalfleet.control.controllers.launches import wants_new_launch
from evalfleet_api.evalrun import EvalRun


def seconds_to_live(run: EvalRun, default: int | None, now: datetime) -> float | None:
    """None for a run that stays. The cluster's `default` holds where the run says nothing."""
    if run.spec is None:
        # What it says is not known, and a slip in an edit must not cost it its place in its experiment.
        return None
    own = run.spec.ttl_seconds_after_finished
    seconds, ended = default if own is None else own, run.status.completion_time
    if seconds is None or ended is None or run.metadata.deleting or wants_new_launch(run):
        return None
    return seconds - (now - ended).total_seconds()
