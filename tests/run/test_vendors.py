"""`evalfleet run` on the stand-ins for DLC, VOLC and RJOB, when those misbehave."""

import pytest
import yaml

from support.manifests import doubling, served
from support.waiting import wait_until

pytestmark = pytest.mark.slow

SCORE = {("served", "quiz", "accuracy"): 75}


def start(node, **spec):
    models = [served(node.endpoint.url, concurrency=1)]
    node.start(models=models, datasets=[doubling()], eval={"runner": {"type": "Local"}}, **spec)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("DLC", "garble-after"),
        ("VOLC", "hang-after"),
        ("RJOB", "hang-after"),
        ("DLC", "fail"),
        ("VOLC", "hang"),
    ],
)
def test_a_submission_that_goes_wrong_ends_in_exactly_one_job(login_node, kind, fault):
    node = login_node(kind)
    node.tools |= {"timeoutSeconds": 3, "graceSeconds": 1}
    node.scheduler.standin.fault("submit", fault)
    start(node)
    assert (node.values(), len(node.submitted())) == (SCORE, 1)


@pytest.mark.parametrize("kind", ["DLC", "VOLC", "RJOB"])
def test_a_scheduler_that_cannot_be_read_fails_no_job(login_node, kind):
    node = login_node(kind)
    node.tools |= {"graceSeconds": 0.2, "pollSeconds": 0.2}
    standin = node.scheduler.standin
    node.endpoint.hold_from(5)
    start(node, runner={"retry": 0})
    wait_until(lambda: node.endpoint.asked["served Double 5"], "the sixth request", interval=0.05)
    for command in ("status", "find"):
        standin.fault(command, "garble", times=10**6)
    calls = len(standin.calls())
    wait_until(lambda: len(standin.calls()) > calls + 6, "some garbled polls", interval=0.05)
    node.endpoint.release()
    assert (node.values(), len(node.submitted())) == (SCORE, 1)


def test_a_job_stops_even_if_the_cancel_command_does_not_work(login_node):
    node = login_node("VOLC")
    node.scheduler.standin.fault("cancel", "refuse", times=10**6)
    node.endpoint.hold_from(5)
    start(node)
    wait_until(lambda: node.endpoint.asked["served Double 5"], "the sixth request", interval=0.05)
    node.cancel()
    assert node.live() == []


def test_of_several_replicas_one_does_the_work(login_node):
    node = login_node("RJOB")
    start(node, settings={"replicas": 3})
    assert (node.values(), set(node.endpoint.asked.values())) == (SCORE, {1})


def test_an_environment_that_is_not_there_is_named_and_not_retried(login_node):
    node = login_node("VOLC")
    start(node, settings={"pythonEnvPath": "no env"})
    assert "no env/bin/python; set pythonEnvPath" in node.finish(expect=1).stderr
    assert len(node.submitted()) == 1


def test_dlc_flags_take_opencompasss_spelling(login_node):
    node = login_node("DLC")
    file = node.project.folder / "aliyun.yaml"
    file.write_text(yaml.safe_dump({"workspace_id": 1234, "worker_image": "img"}))
    node.project.write(models=[served(node.endpoint.url)], datasets=[doubling()])
    node.launch("--dlc", "--aliyun-cfg", file)
    assert node.values() == SCORE
    assert ["--workspace_id=1234" in job["argv"] for job in node.scheduler.standin.jobs()] == [True] * 4
    assert "dlc.workspaceId" in node.project.run("--dlc", env=node.scheduler.env, expect=2).stderr
