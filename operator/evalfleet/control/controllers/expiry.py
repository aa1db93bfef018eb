"""ttlSecondsAfterFinished: when a finished run is deleted."""

from datetime import datetime

from evalfleet.control.controllers.launches import wants_new_launch
from evalfleet_api.evalrun import EvalRun


def seconds_to_live(run: EvalRun, default: int | None, now: datetime) -> float | None:
    """None if the run is not to be deleted. The cluster's `default` applies if the run sets no TTL."""
    if run.spec is None:
        # An invalid spec has no known TTL, and a mistaken edit must not get the run deleted.
        return None
    own = run.spec.ttl_seconds_after_finished
    seconds, ended = default if own is None else own, run.status.completion_time
    if seconds is None or ended is None or run.metadata.deleting or wants_new_launch(run):
        return None
    return seconds - (now - ended).total_seconds()
