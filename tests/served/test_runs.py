"""Whole runs against the scripted endpoint."""

import json
import random
import threading
from collections import Counter

import pytest

from support.cluster import run
from support.contract import kill_task
from support.endpoint import DROP, Response, doubles, question_of, refusal
from support.local import BIN
from support.manifests import doubling, served
from support.waiting import wait_until

pytestmark = pytest.mark.slow

SCORE = {("served", "quiz", "accuracy"): 75}
WATCH = {"task": "EvalWatch"}


def two_datasets(project):
    project.quiz(40, "more", first=100)
    return [doubling(limit=4), doubling("more", limit=4)]


def board_rows(project):
    if not (found := list(project.folder.glob("outputs/*/*/board.json"))):
        return {}
    (board,) = json.loads(run([BIN / "evalfleet", "board", found[0].parent, "-o", "json"]).stdout)["runs"]
    return {row["name"]: row for row in board["rows"]}


def test_faults_on_a_third_of_the_calls_change_no_row(project, endpoint):
    project.quiz(120)
    model = served(endpoint.url, timeoutSeconds=1, retries=20, concurrency=32)
    project.write(models=[model], datasets=[doubling()])
    healthy = project.run()
    faults, dice, met = (
        [DROP, "hang", refusal(429), refusal(500), Response(body=b'{"ch')],
        random.Random(0),
        set(),
    )

    def script(body):
        if (number := dice.randrange(15)) >= len(faults):
            return doubles(body)
        met.add(number)
        return endpoint.released.wait() and "late" if faults[number] == "hang" else faults[number]

    endpoint.script = script
    troubled = project.run()
    assert (troubled.rows(), troubled.summary["scores"]) == (healthy.rows(), healthy.summary["scores"])
    assert len(met) == len(faults)


def test_a_row_that_is_never_answered_is_named_and_continuing_sends_it_alone(project, endpoint):
    endpoint.script = lambda body: (
        (question_of(body) != "Double 7" or endpoint.released.wait()) and doubles(body)
    )
    project.write(models=[served(endpoint.url, timeoutSeconds=1, retries=1)], datasets=[doubling()])
    result = project.run(expect=1)
    (score,) = result.summary["scores"]
    assert (score["value"], score["valueBounds"], score["outcomes"]["error"]) == (None, [72.5, 75], 1)
    assert "row 7: no answer within timeoutSeconds" in " ".join(result.summary["problems"])
    assert endpoint.asked["Double 7"] == 2

    endpoint.released.set()
    endpoint.requests.clear()
    assert (project.run("-r").values, endpoint.asked) == (SCORE, {"Double 7": 1})


def test_a_mistyped_model_stops_early_with_no_score_and_no_key_is_written_down(project, endpoint):
    endpoint.script = lambda body: refusal(404, f"no such model for {endpoint.headers[0]['Authorization']}")
    project.write(
        models=[served(endpoint.url, concurrency=2, apiKeyEnv="KEY")], datasets=two_datasets(project)
    )
    result = project.run(expect=1, env={"KEY": "open-sesame"})
    assert (set(result.values.values()), len(endpoint.requests) <= 2) == ({None}, True)
    assert "check baseURL and model" in result.summary["problems"][-1]
    written = [path.read_bytes() for path in result.directory.rglob("*") if path.is_file()]
    assert not any(b"sesame" in data for data in [*written, (result.stdout + result.stderr).encode()])


@pytest.mark.parametrize("tasks", [1, 3])
def test_the_endpoint_sees_no_more_than_the_limits_however_the_run_is_split(project, endpoint, tasks):
    endpoint.script = lambda body: endpoint.released.wait(0.3) or doubles(body)
    infer = {"partitioner": {"type": "Size", "maxTaskSize": 1200 // tasks, "genTaskCoef": 20}}
    project.quiz(60)
    project.write(models=[served(endpoint.url, concurrency=7)], datasets=[doubling()], infer=infer)
    assert len(project.run().tasks("Infer")) == tasks
    assert 2 <= endpoint.most_in_flight <= 7

    endpoint.script = doubles
    # Twenty requests a second, by either limit.
    for limit in ({"requestsPerMinute": 1200}, {"tokensPerMinute": 1200 * 512}):
        endpoint.times.clear()
        project.write(models=[served(endpoint.url, **limit)], datasets=[doubling()], infer=infer)
        assert project.run().values == SCORE
        assert max(endpoint.times) - min(endpoint.times) > 2.4


def test_one_task_goes_on_to_the_next_dataset_and_a_watcher_scores_that_meanwhile(project, endpoint):
    endpoint.script = lambda body: (
        (question_of(body) != "Double 1" or endpoint.released.wait()) and doubles(body)
    )
    project.write(models=[served(endpoint.url)], datasets=two_datasets(project), eval=WATCH)
    process = project.start()
    wait_until(lambda: board_rows(project).get("Eval served/more", {}).get("status") == "finish", "a score")
    wait_until(lambda: board_rows(project)["Infer served/more"]["status"] == "finish", "its inference")
    rows = board_rows(project)
    assert rows["Infer served/quiz"]["extra"] == {"POST": 4, "RECV": 3, "FINISH": 3, "FAIL": 0}
    assert rows["Infer served/more"]["extra"] == {"POST": 4, "RECV": 4, "FINISH": 4, "FAIL": 0}
    (directory,) = project.experiments()
    assert [path.name for path in directory.glob("results/served/*.json")] == ["more.json"]

    endpoint.released.set()
    result = project.finish(process)
    assert list(result.values.values()) == [75, 75]
    assert (len(result.tasks("Infer")), len(result.tasks("Eval"))) == (1, 1)


def test_the_plain_task_ends_one_dataset_before_the_next(project, endpoint):
    endpoint.script = lambda body: endpoint.released.wait(0.2) or doubles(body)
    project.write(models=[served(endpoint.url)], datasets=two_datasets(project), infer={"task": "Infer"})
    project.run()
    assert endpoint.most_in_flight <= 4


@pytest.mark.parametrize(("retry", "code", "expected"), [(0, 1, [None, 75]), (1, 0, [75, 75])])
def test_a_watcher_notices_that_inference_has_died_and_nothing_goes_ungraded(
    project, endpoint, retry, code, expected
):
    endpoint.script = lambda body: (
        (question_of(body) != "Double 1" or endpoint.released.wait()) and doubles(body)
    )
    project.write(
        models=[served(endpoint.url)],
        datasets=two_datasets(project),
        runner={"retry": retry},
        eval=WATCH | {"heartbeatTimeoutSeconds": 1 if retry else 3},
    )
    process = project.start()
    wait_until(
        lambda: list(project.folder.glob("outputs/*/*/results/served/more.json")), "a score", interval=0.1
    )
    kill_task(project.experiments()[0] / "attempts")
    endpoint.released.set()
    result = project.finish(process, code)
    assert list(result.values.values()) == expected
    assert retry or "No sign of inference" in (result.directory / "logs/eval/watch.out").read_text()


def test_repeats_that_were_drawn_before_a_kill_stay_and_only_the_rest_are_drawn(project, endpoint):
    waiting = threading.Event()

    def script(body):
        if len(endpoint.requests) == 3:
            waiting.set()
            endpoint.released.wait()
        return f"Draw {len(endpoint.requests)}"

    endpoint.script = script
    model = served(endpoint.url, concurrency=1, generation={"temperature": 1})
    project.write(models=[model], datasets=[doubling(limit=1, repeats=4)], runner={"retry": 0})
    process = project.start()
    assert waiting.wait(120)
    kill_task(project.experiments()[0] / "attempts")
    project.finish(process, expect=1)
    rows = project.run("-r").rows()
    assert [(row["repeat"], row["output"][-1]) for row in rows] == list(enumerate("1245"))
    assert sorted(Counter(body["seed"] for body in endpoint.requests).values()) == [1, 1, 1, 2]
