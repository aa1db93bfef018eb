"""Stopping a run in every way, and going on."""

import json
import os
import random
import signal
import subprocess
import threading
from contextlib import suppress

import psutil
import pytest

from support.endpoint import doubles, question_of
from support.local import BIN
from support.manifests import doubling, served
from support.tiers import unavailable
from support.waiting import wait_until

pytestmark = pytest.mark.slow

CONCURRENCY = 4
PARTITIONERS = [
    None,
    {"type": "Naive"},
    {"type": "NumWorker", "numWorker": 3, "minTaskSize": 1},
    {"type": "NumWorker", "numWorker": 2, "numSplit": 5, "minTaskSize": 4},
    {"type": "Size", "maxTaskSize": 900},
    {"type": "Size", "cost": "Tokens", "maxTaskSize": 20_000},
]


def hold_at(endpoint, number):
    endpoint.script = lambda body: (
        (question_of(body) != f"Double {number}" or endpoint.released.wait()) and doubles(body)
    )


def start_and_hold(project, endpoint, *flags):
    """A run of 10 rows that has answered 6, and waits for the next. Gives it and all its processes."""
    hold_at(endpoint, 6)
    project.quiz(10)
    project.write(models=[served(endpoint.url, concurrency=1)], datasets=[doubling()])
    process = project.start(*flags)
    wait_until(lambda: endpoint.asked["Double 6"], "the seventh request", interval=0.02)
    assert len(project.at_work(process)) == 1
    return process, psutil.Process(process.pid).children(recursive=True)


def repeated(endpoint):
    return {question: times - 1 for question, times in endpoint.asked.items() if times > 1}


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name
)
def test_a_signal_saves_what_is_answered_and_leaves_no_process(project, endpoint, number):
    process, tasks = start_and_hold(project, endpoint)
    process.send_signal(number)
    stopped = project.finish(process, expect=1)
    assert (any(map(alive, tasks)), stopped.summary["complete"]) == (False, False)
    assert f"--reuse {stopped.directory.name}" in stopped.stderr

    endpoint.released.set()
    assert project.run("-r").directory == stopped.directory
    assert repeated(endpoint) == {"Double 6": 1}


def test_a_run_without_reuse_points_to_the_unfinished_experiment(project, endpoint):
    process, _ = start_and_hold(project, endpoint)
    process.terminate()
    stopped = project.finish(process, expect=1)
    endpoint.released.set()

    assert f"add --reuse {stopped.directory.name}\n" in project.run().stderr
    assert "--reuse" not in project.run().stderr


def test_reuse_before_the_file_is_put_right(project):
    project.write()
    done = subprocess.run([BIN / "evalfleet", "run", "-r", project.file], capture_output=True, text=True)
    assert (done.returncode, "put the file first" in done.stderr) == (2, True)


def test_a_second_live_run_is_refused_and_after_kill_9_the_next_takes_over(project, endpoint):
    process, tasks = start_and_hold(project, endpoint, "-r", "nightly")
    assert f"in use by process {process.pid}" in project.run("-r", "nightly", expect=1).stderr
    assert endpoint.asked.total() == 7

    process.kill()
    endpoint.script = doubles
    assert project.run("-r", "nightly").values == {("served", "quiz", "accuracy"): 70}
    wait_until(lambda: not any(map(alive, tasks)), "the orphaned task to stop")
    assert repeated(endpoint) == {"Double 6": 1}


def stored_keys(directory):
    keys = []
    for segment in directory.glob("predictions/*/*/*.jsonl"):
        for line in segment.read_text().splitlines():
            with suppress(ValueError):
                keys.append(json.loads(line)["key"])
    return keys


def test_a_run_that_is_killed_again_and_again_ends_as_an_undisturbed_one(project, endpoint):
    def sample(body):
        # The answer shows the seed and the shots, so that a wrong one cannot pass.
        return f"{[message['content'] for message in body['messages']]} {body['seed']}\n{doubles(body)}"

    def write(partitioner=None, workers=None):
        project.write(
            models=[
                served(endpoint.url, revision="r", concurrency=CONCURRENCY, generation={"temperature": 1})
            ],
            datasets=[doubling("a", fewShot={"count": 2, "pick": "Random"}), doubling("b")],
            infer={"partitioner": partitioner},
            runner={"maxNumWorkers": workers},
        )

    def kill_everything():
        with suppress(psutil.NoSuchProcess):
            launcher = psutil.Process(process.pid)
            launcher.suspend()
            tasks = launcher.children()
            for victim in [launcher, *(tasks if draw.random() < 0.6 else [])]:
                with suppress(psutil.NoSuchProcess):
                    victim.kill()
            return tasks
        return []

    project.quiz(90, "a")
    project.quiz(60, "b", first=100)
    endpoint.script = sample
    write()
    undisturbed = project.run("-r", "undisturbed")
    endpoint.requests.clear()

    draw, directory, in_flight = random.Random(3), undisturbed.directory.with_name("killed"), 0
    # Killed as a stage's task starts, or after some more requests.
    for moment in ["plan", 1, 9, "infer", 17, 30, "plan", 3, 25, 40, "eval", "summarize"]:
        write(draw.choice(PARTITIONERS), draw.randint(1, 4))
        asked, earlier, over = len(endpoint.requests), set(directory.glob("attempts/*")), threading.Event()

        limit = asked + (moment if isinstance(moment, int) else 0)

        def script(body, limit=limit, moment=moment, over=over):
            if moment not in ("eval", "summarize") and len(endpoint.requests) > limit:
                over.wait()
            return sample(body)

        def reached(moment=moment, asked=asked, earlier=earlier):
            if isinstance(moment, int):
                return len(endpoint.requests) > asked + moment
            return set(directory.glob(f"attempts/*-{moment}-*")) - earlier

        endpoint.script = script
        process = project.start("-r", "killed")
        wait_until(reached, f"the moment {moment}", interval=0.005)
        tasks = kill_everything()
        process.communicate()
        wait_until(lambda tasks=tasks: not any(map(alive, tasks)), "the tasks to stop", interval=0.02)
        over.set()
        wait_until(lambda: not endpoint.connections, "the last requests to arrive", interval=0.02)
        # Whatever was sent and not stored was in flight, and is never more than the concurrency.
        lost = len(endpoint.requests) - len(stored_keys(directory)) - in_flight
        assert 0 <= lost <= CONCURRENCY
        in_flight += lost

    endpoint.script = sample
    result = project.run("-r", "killed")
    assert result.summary["scores"] == undisturbed.summary["scores"]
    assert all(result.rows(dataset=name) == undisturbed.rows(dataset=name) for name in "ab")
    assert sorted(stored_keys(directory)) == sorted(stored_keys(undisturbed.directory))
    assert len(endpoint.requests) == 150 + in_flight


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder]).returncode:
        unavailable("only root can mount the small disk that this test fills")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_fails_the_run_in_words_and_loses_only_what_was_in_flight(project, endpoint, small_disk):
    filler = small_disk / "filler"

    def script(body):
        if question_of(body) == "Double 20" and not filler.exists():
            with suppress(OSError):
                filler.write_bytes(bytes(2**21))
        return "." * 1000 + doubles(body)

    endpoint.script = script
    project.quiz(40)
    project.write(models=[served(endpoint.url, concurrency=1)], datasets=[doubling()])
    full = project.run("-w", small_disk, expect=1)
    assert not full.summary["complete"]
    assert "free some space" in full.stderr
    assert 20 < endpoint.asked.total() < 40
    assert "space" in project.run("-w", small_disk, "-r", expect=1).stderr

    filler.write_bytes(b"")
    result = project.run("-w", small_disk, "-r")
    assert (result.directory, result.values) == (full.directory, {("served", "quiz", "accuracy"): 75})
    assert sum(repeated(endpoint).values()) == 1
