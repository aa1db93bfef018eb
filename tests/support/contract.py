"""What every runner promises. A subclass gives the fixture `place`, which runs a manifest with one."""

import json
import os
import re
import signal
import threading
from collections import Counter

from support.endpoint import Endpoint, doubles, question_of
from support.manifests import doubling, served
from support.schedulers import states_in
from support.waiting import wait_until


class HeldEndpoint(Endpoint):
    """On loopback, and steered as support.runs.EndpointPod is."""

    def __init__(self):
        super().__init__(self._answer)
        self._from = 10**9
        self._moved = threading.Condition()

    def __exit__(self, *_):
        self.release()
        super().__exit__()

    def hold_from(self, number):
        with self._moved:
            self._from = number
            self._moved.notify_all()

    def release(self):
        self.hold_from(10**9)

    @property
    def asked(self):
        return Counter(f"{body['model']} {question_of(body)}" for body in self.requests)

    def _answer(self, body):
        with self._moved:
            self._moved.wait_for(lambda: int(re.findall(r"\d+", question_of(body))[-1]) < self._from)
        return doubles(body)


def kill_task(attempts, stage="infer"):
    """The first attempt's process, by the id that it reports."""
    (file,) = attempts.glob(f"**/*-{stage}-*-1/state.jsonl")
    os.kill(states_in(file)[-1]["pid"], signal.SIGKILL)


def forget_job_ids(attempts):
    """Leaves each open job's record as it was just before its submission."""
    for file in attempts.glob("**/job.json"):
        record = json.loads(file.read_text())
        if not record["closed"]:
            file.write_text(json.dumps(record | {"id": None}))


def inference(names):
    return [name for name in names if "infer" in name]


class RunnerContract:
    def test_the_worker_cap_holds_and_cancelling_leaves_no_job(self, place):
        endpoint, counts = place.endpoint, []

        def reaches(*numbers):
            counts.append(len(inference(place.live())))
            return all(endpoint.asked[f"served Double {number}"] for number in numbers)

        endpoint.hold_from(14)
        place.start(
            models=[served(endpoint.url, concurrency=6)],
            datasets=[doubling()],
            infer={"partitioner": {"type": "NumWorker", "numWorker": 6, "minTaskSize": 1}},
            runner={"maxNumWorkers": 2},
        )
        wait_until(lambda: reaches(14, 21), "the third and fourth of six tasks", interval=0.05)
        wait_until(lambda: len(inference(place.live())) == 2, "both to be listed")
        assert max(counts) <= 2
        assert len(inference(place.submitted())) == 4

        place.cancel()
        assert place.live() == []
        assert not endpoint.asked["served Double 28"]

    def test_a_killed_task_is_retried_and_a_controller_killed_before_recording_adopts_the_retry(self, place):
        endpoint = place.endpoint
        endpoint.hold_from(5)
        place.start(models=[served(endpoint.url, concurrency=1)], datasets=[doubling()], runner={"retry": 1})
        wait_until(lambda: endpoint.asked["served Double 5"] == 1, "the first attempt", interval=0.1)
        place.kill_task()
        wait_until(lambda: endpoint.asked["served Double 5"] == 2, "the second attempt", interval=0.1)
        wait_until(lambda: place.row()["status"] == "inferencing", "the board to show it")
        before = place.row()
        assert "attempt 1 failed: it was killed" in before["reason"]

        place.restart_as_if_unrecorded()
        wait_until(lambda: place.row()["status"] == "inferencing", "the job to be adopted")
        assert (place.row()["process"], place.row()["attempt"]) == (before["process"], 2)
        endpoint.release()

        assert place.values() == {("served", "quiz", "accuracy"): 75}
        assert len(inference(place.submitted())) == 2
        assert {question for question, times in endpoint.asked.items() if times > 1} == {"served Double 5"}
        assert endpoint.asked.total() == 41
        first, second = place.log("quiz.out"), place.log("quiz.2.out")
        assert ("40 of 40 requests are left" in first, "35 of 40 requests are left" in second) == (True, True)
