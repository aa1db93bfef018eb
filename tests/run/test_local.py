"""Sharing one machine."""

from collections import Counter

import pytest

from support.endpoint import doubles
from support.manifests import doubling, served
from support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_sixteen_workers_start_together_and_share_gpus_and_cores(project, endpoint):
    endpoint.script = lambda body: endpoint.released.wait() and doubles(body)
    project.quiz(16)
    project.write(
        models=[served(endpoint.url, gpus=2)],
        datasets=[doubling()],
        infer={"partitioner": {"type": "NumWorker", "numWorker": 16, "minTaskSize": 1}},
        runner={"retry": 0},
    )
    devices = ["7", "GPU-abc", "2", "5"]
    process = project.start("--max-workers-per-gpu", 8, env={"CUDA_VISIBLE_DEVICES": ",".join(devices)})
    wait_until(lambda: endpoint.in_flight == 16, "all sixteen", interval=0.1)
    held = [task.environ()["CUDA_VISIBLE_DEVICES"].split(",") for task in project.at_work(process)]
    assert {len(set(own)) for own in held} == {2}
    assert Counter(device for own in held for device in own) == dict.fromkeys(devices, 8)
    endpoint.released.set()
    assert project.finish(process).values == {("served", "quiz", "accuracy"): 75}
