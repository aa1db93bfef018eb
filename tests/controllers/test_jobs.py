"""What a pod's status means, for the endings that the test cluster cannot stage."""

from datetime import UTC, datetime

import pytest

from evalfleet.control.cluster.cache import Cache
from evalfleet.control.runners.base import KILLED, Ended, Queued, Running
from evalfleet.control.runners.kubernetes.pod_status import is_over, observe_job

NOW = datetime(2026, 9, 3, 12, tzinfo=UTC)
PREEMPTED = [{"type": "DisruptionTarget", "status": "True", "message": "preempted"}]


def pod(state=None, deleted=None, **status):
    metadata = {"name": "p", "creationTimestamp": "2026-09-03T11:00:00Z", "deletionTimestamp": deleted}
    containers = [{"name": "task", "state": state}] if state else []
    return {"metadata": metadata, "status": status | {"containerStatuses": containers}}


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (pod({"terminated": {"exitCode": 137, "reason": "Error"}}), Ended(137, KILLED, process="p")),
        (
            pod({"terminated": {"exitCode": 137}}, conditions=PREEMPTED),
            Ended(137, "its pod was evicted (preempted)", disrupted=True, process="p"),
        ),
        (pod(phase="Failed", message="disk is full"), Ended(None, "disk is full", process="p")),
        (pod({"terminated": {"exitCode": 0}}, phase="Running"), Ended(0, process="p")),
        (pod({"running": {}}, deleted="2026-09-03T11:59:30Z"), Running("p")),
        (
            pod({"running": {}}, deleted="2026-09-03T11:50:00Z"),
            Ended(None, "its pod was deleted, and its node does not answer", disrupted=True, process="p"),
        ),
        (
            pod({"waiting": {"reason": "ImagePullBackOff", "message": "no tag"}}),
            Queued("ImagePullBackOff", "its image cannot be pulled: no tag", "p"),
        ),
    ],
)
def test_a_pod_tells_a_failure_from_a_disruption(seen, expected):
    assert observe_job({"spec": {}}, [seen], NOW) == expected


def body(uid, version):
    return {"metadata": {"uid": uid, "resourceVersion": str(version)}}


def test_the_cache_never_goes_back_in_time():
    cache = Cache(lambda item: item, lambda item: "all", lambda item: None)
    for uid, version in [("kept", 10), ("kept", 9), ("deleted", 3), ("missed", 4), ("new", 21)]:
        cache.put(body(uid, version))
    cache.remove("deleted")
    for listed in (body("kept", 8), body("deleted", 3)):
        cache.put(listed)
    cache.keep_only({"kept", "deleted"}, as_of="20")
    assert cache.group("all") == [body("kept", 10), body("new", 21)]


def test_a_job_is_not_over_while_a_sidecar_runs_or_a_queue_may_resume_it():
    done = pod({"terminated": {"exitCode": 0}}, phase="Running")
    assert is_over({"spec": {}}, done)
    assert not is_over({"spec": {"suspend": True}}, done)
    done["status"]["containerStatuses"].append({"name": "proxy", "state": {"running": {}}})
    assert not is_over({"spec": {}}, done)
