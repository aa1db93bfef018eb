"""Which versions of a run ask for a pass, and what is kept of them."""

import pytest

from evalfleet.control.operator.heartbeats import Heartbeats
from evalfleet.control.resources.base import RunKey
from evalfleet.control.resources.cluster import ClusterResources
from evalfleet_api.evalrun import RERUN_ANNOTATION
from support.world import local_model

KEY = RunKey("research", "nightly")
SPEC = {"models": [local_model()], "datasets": [{"name": "quiz", "path": "quiz.jsonl"}]}
STATUS = {"phase": "Inferring", "reason": "Inferring"}
HEARTBEAT = {"heartbeat": {"time": "2026-09-03T12:00:00Z", "intervalSeconds": 10}}


def run(version, spec=SPEC, status=STATUS, **metadata):
    identity = KEY._asdict() | {"uid": "first", "generation": 1, "resourceVersion": str(version)}
    return {"metadata": identity | metadata, "spec": spec, "status": status}


class Server:
    async def replace_status(self, kind, body):
        return run(int(body["metadata"]["resourceVersion"]) + 1, status=body["status"])


@pytest.fixture
def passes():
    return []


@pytest.fixture
def resources(passes):
    resources = ClusterResources(Server(), passes.append)
    resources.run_cache.put(run(1))
    assert (resources.run(KEY).problem, passes.pop()) == (None, KEY)
    return resources


async def test_a_heartbeat_asks_for_no_pass_and_the_next_write_has_its_version(resources, passes):
    heartbeats, spec = Heartbeats(resources, lambda *_: None), resources.run(KEY).spec
    resources.stamp = heartbeats.stamp

    await heartbeats.write_those_due()

    kept = resources.run(KEY)
    assert (kept.metadata.resource_version, kept.status.heartbeat.interval_seconds) == ("2", 10)
    assert (passes, resources.run_cache.all()) == ([], [kept])
    assert kept.spec is spec


@pytest.mark.parametrize(
    "change",
    [
        {"status": STATUS | HEARTBEAT | {"phase": "Evaluating"}},
        {"spec": SPEC | {"suspend": True}, "generation": 2},
        {"annotations": {RERUN_ANNOTATION: "again"}},
        {"deletionTimestamp": "2026-09-03T12:00:00Z"},
    ],
    ids=["status", "spec", "annotation", "deletion"],
)
def test_any_other_change_that_comes_with_a_heartbeat_asks_for_a_pass(resources, passes, change):
    resources.run_cache.put(run(2, **{"status": STATUS | HEARTBEAT} | change))
    assert set(passes) == {KEY}


def test_a_spec_is_read_anew_when_it_is_edited_and_when_another_run_takes_the_name(resources):
    resources.run_cache.put(run(2, SPEC | {"suspend": True}, uid="second"))
    assert resources.run(KEY).spec.suspend

    for version in (3, 4):
        resources.run_cache.put(run(version, SPEC | {"models": []}, uid="second", generation=2))
        assert (resources.run(KEY).spec, "models" in resources.run(KEY).problem) == (None, True)

    resources.run_cache.put(run(5, uid="second", generation=3))
    assert (resources.run(KEY).problem, bool(resources.run(KEY).spec.suspend)) == (None, False)
