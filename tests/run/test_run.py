"""`evalfleet run`, from the manifest to the files and the exit code."""

import csv
import json
import math
import os
import signal
import subprocess
import threading

import pytest

from support.endpoint import completion, doubles, question_of, refusal
from support.local import BIN
from support.manifests import doubling, served
from support.waiting import wait_until

slow = pytest.mark.slow


@pytest.mark.slow
def test_a_run_leaves_the_documented_files_and_summary(project, endpoint):
    project.quiz(8)
    project.write(models=[served(endpoint.url)], datasets=[doubling(system="Be brief.")])
    result = project.run()

    (score,) = result.summary["scores"]
    assert result.summary["complete"] is True
    assert (result.summary["formatVersion"], result.summary["gates"]) == (1, [])
    assert score == {
        "model": "served",
        "dataset": "quiz",
        "subset": None,
        "version": score["version"],
        "metric": "accuracy",
        "unit": "Percent",
        "higherIsBetter": True,
        "mode": "gen",
        "value": 75,
        "stderr": pytest.approx(100 * math.sqrt(0.75 * 0.25 / 7)),
        "rows": 8,
        "chatTemplate": True,
        "repeats": 1,
        "outcomes": {"correct": 6, "wrong": 2, "unparsed": 0, "truncated": 0, "rejected": 0, "error": 0},
    }
    assert result.rows()[3] == {
        "index": 3,
        "id": "3",
        "subset": None,
        "repeat": 0,
        "columns": {"number": 3, "twice": 6},
        "prompt": "system: Be brief.\n\nuser: Double 3",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Double 3"}],
        "output": "The answer is 6.",
        "finishReason": "stop",
        "usage": {"promptTokens": 7, "outputTokens": 3},
        "extracted": "6",
        "gold": "6",
        "outcome": "correct",
        "scores": {"accuracy": 1},
        "span": [14, 15],
    }

    directory = result.directory
    assert directory.parent == project.folder / "outputs" / "quiz-run"
    assert json.loads((directory / "results/served/quiz.json").read_text())["accuracy"] == 75
    assert "8 of 8 requests are answered" in (directory / "logs/infer/served/quiz.out").read_text()
    assert (directory / "logs/eval/served/quiz.out").exists()
    summaries = {path.suffix: path.read_text() for path in directory.glob("summary/summary_*")}
    assert json.loads(summaries[".json"]) == result.summary
    assert list(csv.reader(summaries[".csv"].splitlines())) == [
        ["dataset", "version", "metric", "mode", "served", "rows scored", "chat template"],
        ["quiz", score["version"], "accuracy", "gen", "75.00", "8", "yes"],
    ]
    assert "75.00" in summaries[".md"]
    assert "75.00" in summaries[".txt"]


@slow
def test_the_work_dir_flag_starts_at_the_current_folder_and_data_at_the_manifest(project, endpoint, tmp_path):
    project.quiz(4)
    project.write(models=[served(endpoint.url)], datasets=[doubling()], runner={"type": "Kubernetes"})
    result = project.run("-w", "here", cwd=tmp_path, output="table")
    assert result.stdout.split()[-5:] == ["75.00", "±", "25.00", "4", "yes"]
    assert len(list(tmp_path.glob("here/*/results/served/quiz.json"))) == 1


@slow
def test_an_invalid_dataset_stops_the_run_before_any_request(project, endpoint):
    project.quiz(4)
    (project.folder / "broken.jsonl").write_text('{"number": 1, "twice": 2}\n{"number": 2}\n')
    project.write(models=[served(endpoint.url)], datasets=[doubling(), doubling("broken")])
    result = project.run(expect=2)
    assert all(words in result.stderr for words in ("broken.jsonl", "line 2", "twice"))
    assert (result.stdout, endpoint.requests, project.experiments()) == ("", [], [])


@slow
def test_rows_without_an_answer_withhold_the_score_and_only_they_are_asked_again(project, endpoint):
    endpoint.script = lambda body: (
        refusal(500, "overloaded") if question_of(body) == "Double 5" else doubles(body)
    )
    project.quiz(8)
    project.write(models=[served(endpoint.url, retries=0)], datasets=[doubling()], experiment="nightly")
    first = project.run(expect=1)
    (score,) = first.summary["scores"]
    assert (first.summary["complete"], score["value"], score["valueBounds"]) == (False, None, [62.5, 75])
    assert (score["outcomes"]["error"], sum(score["outcomes"].values())) == (1, 8)
    assert "overloaded" in first.stderr
    assert "overloaded" in first.rows()[5]["error"]

    endpoint.script = doubles
    endpoint.requests.clear()
    assert project.run().values == {("served", "quiz", "accuracy"): 75}
    assert endpoint.asked == {"Double 5": 1}


@slow
def test_a_wrong_key_is_not_retried_and_reaches_no_file(project, endpoint):
    key = "sk-very-secret"
    endpoint.script = lambda body: refusal(401, f"Incorrect API key: {key}")
    project.quiz(50)
    pod = {"env": [{"name": "KEY", "value": key}]}
    project.write(
        models=[served(endpoint.url, apiKeyEnv="KEY", concurrency=1, pod=pod)], datasets=[doubling()]
    )
    result = project.run(env={"KEY": key}, expect=1)
    assert [headers["Authorization"] for headers in endpoint.headers] == [f"Bearer {key}"]
    assert "HTTP 401" in result.stderr
    assert result.summary["scores"][0]["outcomes"]["error"] == 50
    files = [path for path in result.directory.rglob("*") if path.is_file()]
    assert [path for path in files if key.encode() in path.read_bytes()] == []
    assert key not in result.stderr + result.stdout


@slow
@pytest.mark.parametrize("partitioner", [None, {"type": "NumWorker", "numWorker": 5, "minTaskSize": 1}])
def test_concurrency_holds_for_the_whole_run(project, endpoint, partitioner):
    full = threading.Event()

    def script(body):
        if endpoint.in_flight == 3:
            full.set()
        full.wait(60)
        return doubles(body)

    endpoint.script = script
    project.quiz(40)
    project.write(
        models=[served(endpoint.url, concurrency=3)],
        datasets=[doubling()],
        infer={"partitioner": partitioner},
    )
    result = project.run()
    assert endpoint.most_in_flight == 3
    assert len(result.tasks("Infer")) == (5 if partitioner else 1)


@slow
@pytest.mark.parametrize(("retry", "code"), [(1, 0), (0, 1)])
def test_a_killed_task_is_retried_as_often_as_asked_and_goes_on_where_it_stopped(
    project, endpoint, retry, code
):
    def script(body):
        if question_of(body) == "Double 5" and endpoint.asked["Double 5"] == 1:
            (task,) = project.at_work(process)
            os.kill(task.pid, signal.SIGKILL)
        return doubles(body)

    endpoint.script = script
    project.quiz(8)
    project.write(
        models=[served(endpoint.url, concurrency=1)], datasets=[doubling()], runner={"retry": retry}
    )
    process = project.start()
    result = project.finish(process, code)
    assert [question for question, times in endpoint.asked.items() if times > 1] == ["Double 5"] * retry
    assert result.summary["scores"][0]["outcomes"]["error"] == (0 if retry else 3)
    assert len(list(result.directory.glob("logs/infer/served/quiz*.out"))) == 1 + retry
    assert "killed" in result.stderr


@slow
def test_tasks_get_gpus_of_their_own_up_to_the_cap(project, endpoint):
    endpoint.script = lambda body: endpoint.released.wait() and doubles(body)
    project.quiz(4)
    project.write(
        models=[served(endpoint.url, name, gpus=2, concurrency=1) for name in "abc"],
        datasets=[doubling()],
        runner={"maxGPUs": 5},
    )
    process = project.start(env={"CUDA_VISIBLE_DEVICES": "7,5,GPU-aa,3,1,0"})
    wait_until(lambda: endpoint.in_flight == 2, "two tasks", interval=0.05)
    devices = {child.environ()["CUDA_VISIBLE_DEVICES"] for child in project.at_work(process)}
    endpoint.released.set()
    project.finish(process)
    assert devices == {"7,5", "GPU-aa,3"}


@slow
def test_a_model_that_can_never_fit_is_refused_at_once(project, endpoint):
    project.write(models=[served(endpoint.url, gpus=2)], datasets=[doubling()])
    assert "CUDA_VISIBLE_DEVICES" in project.run(env={"CUDA_VISIBLE_DEVICES": "7"}, expect=2).stderr


@slow
def test_cut_off_unreadable_and_filtered_answers_are_told_apart(project, endpoint):
    replies = {
        "Double 0": completion(None, "length"),
        "Double 1": completion("No idea."),
        "Double 2": refusal(400, "This model's maximum context length is 8 tokens"),
    }
    endpoint.script = lambda body: replies.get(question_of(body)) or doubles(body)
    project.quiz(4)
    project.write(
        models=[served(endpoint.url)],
        datasets=[doubling(), doubling("lenient", path="quiz.jsonl", maxRejected=1)],
    )
    result = project.run(expect=1)
    assert [row["outcome"] for row in result.rows()] == ["truncated", "unparsed", "rejected", "correct"]
    assert result.values == {("served", "quiz", "accuracy"): None, ("served", "lenient", "accuracy"): 25}
    assert "maxRejected" in result.stderr


@slow
def test_the_command_line_starts_without_torch():
    probe = "import sys; from evalfleet.commands.cli import run, operator; print('torch' in sys.modules)"
    assert subprocess.run([BIN / "python", "-c", probe], capture_output=True, text=True).stdout == "False\n"
