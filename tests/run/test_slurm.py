"""`evalfleet run` on a real Slurm."""

import re
import shutil

import psutil
import pytest

from support.harness import without_hub
from support.house_tasks import house
from support.manifests import doubling, doubling_rows, served
from support.schedulers import states_in
from support.waiting import wait_until

pytestmark = pytest.mark.slow

SCORE = {("served", "quiz", "accuracy"): 75}
# Only inference needs Slurm for most of these, and each job there takes seconds.
LOCAL_GRADING = {"runner": {"type": "Local"}}


@pytest.fixture
def node(login_node):
    return login_node("Slurm")


def start(node, *, held=True, gpus=None, **spec):
    node.endpoint.hold_from(5 if held else 10**9)
    model = served(node.endpoint.url, concurrency=1, gpus=gpus)
    node.start(**{"models": [model], "datasets": [doubling()], "eval": LOCAL_GRADING} | spec)


def held(node):
    wait_until(lambda: node.endpoint.asked["served Double 5"], "the sixth request", interval=0.05)
    return wait_until(lambda: node.row().get("process"), "the job's id", interval=0.1)


def test_settings_reach_slurm_and_the_job_as_text(node):
    hostile = "-n '$(touch pwned)' \"`x`\"\n; $HOME"
    settings = {"account": "a b", "time": 30, "cpus": 2, "memory": "100M", "extraEnvs": [f"NOTE={hostile}"]}
    start(node, gpus=2, settings=settings | {"extraArgs": [f"--comment={hostile}"], "hfOffline": True})
    job = held(node)
    shown = node.scheduler.call("scontrol", "show", "job", job)
    wanted = ["Partition=batch", "Account=a b", "TimeLimit=00:30:00", "CPUs/Task=2", "MinMemoryNode=100M"]
    assert [
        text for text in [*wanted, "gres:gpu:2", f"Comment={hostile}", "Requeue=0"] if text not in shown
    ] == []

    (states,) = node.directory.glob("attempts/*-infer-*/state.jsonl")
    env = psutil.Process(states_in(states)[-1]["pid"]).environ()
    assert (env["NOTE"], env["CUDA_VISIBLE_DEVICES"], env["HF_HUB_OFFLINE"]) == (hostile, "0,1", "1")
    node.endpoint.release()
    assert node.values() == SCORE
    assert list(node.project.folder.rglob("pwned")) == []
    holders = [
        path for path in node.directory.rglob("*") if path.is_file() and b"; $HOME" in path.read_bytes()
    ]
    assert {path.stat().st_mode & 0o077 for path in holders if path.name == "job.sh"} == {0}
    assert not any(b"NOTE=-n" in path.read_bytes() for path in holders if path.name != "job.sh")


@pytest.mark.parametrize("name", ["100%j done", "back\\slash %j"])
def test_a_job_that_a_person_cancels_stays_so_and_slurms_words_reach_a_folder_of_any_name(node, name):
    node.directory = node.project.folder / name / "trial"
    start(node, storage={"workDir": name})
    job = held(node)
    node.scheduler.stop(job)
    assert f"somebody cancelled job {job}" in node.finish(expect=1).stderr
    assert len(node.submitted()) == 1
    (console,) = node.directory.glob("attempts/*-infer-*/console.out")
    assert "CANCELLED AT" in console.read_text()


def test_an_id_behind_a_banner_is_saved_and_a_launcher_killed_while_submitting_reattaches(node):
    node.scheduler.wrap_sbatch("kill -KILL $PPID")
    start(node)
    node.process.communicate()
    node.scheduler.wrap_sbatch('echo "Welcome to cluster 7"; echo "Quota: 2048"; echo "$reply;clusterA"')
    node.launch()
    job = held(node)
    node.endpoint.release()
    result = node.finish()
    assert (result.values, "Reattaching to 1 job" in result.stderr) == (SCORE, True)
    assert (len(node.submitted()), set(node.endpoint.asked.values())) == (1, {1})

    shutil.rmtree(node.directory)
    start(node, held=False)
    assert node.values() == SCORE
    assert node.row()["process"] == str(int(job) + 1)


def test_a_job_that_slurm_has_forgotten_is_judged_by_its_receipt_and_changed_data_is_noticed(node):
    start(node)
    job = held(node)
    node.kill()
    node.endpoint.release()

    def known():
        # Slurm purges when it is next busy, or reconfigured.
        node.scheduler.call("scontrol", "reconfigure")
        return job in node.scheduler.call("squeue", "--noheader", "--states=all", "--format=%i").split()

    wait_until(lambda: not known(), "Slurm to forget the job", interval=2)
    node.project.quiz(41)
    node.launch()
    result = node.finish()
    assert (result.summary["scores"][0]["rows"], result.summary["complete"]) == (41, True)
    assert (len(node.submitted()), node.endpoint.asked.total()) == (2, 41)


def test_the_jobs_of_a_killed_launch_are_cancelled_when_the_manifest_has_changed(node):
    start(node)
    held(node)
    node.kill()
    start(node, datasets=[doubling(limit=4)])
    result = node.finish()
    assert (result.values, node.live()) == (SCORE, [])
    assert "Cancelling 1 job of an earlier launch" in result.stderr


def test_the_board_says_why_a_job_is_pending_and_an_unreadable_queue_fails_nothing(node):
    start(node, settings={"extraArgs": ["--hold"]})
    wait_until(lambda: "JobHeld" in (node.row()["reason"] or ""), "the reason")
    job = node.row()["process"]
    node.scheduler.write("squeue", "echo '<html>502'")
    wait_until(lambda: "unknown" in node.row()["reason"], "the doubt")
    node.scheduler.write("squeue", f'exec {shutil.which("squeue")} "$@"')
    node.scheduler.call("scontrol", "release", job)
    node.endpoint.release()
    assert (node.values(), len(node.submitted())) == (SCORE, 1)


def test_the_flags_override_the_manifest_and_say_so_and_slurms_refusal_is_passed_on(node):
    node.project.write(models=[served(node.endpoint.url)], datasets=[doubling()], eval=LOCAL_GRADING)
    node.launch("--slurm", "-p", "absent")
    stderr = node.finish(expect=1).stderr
    assert "--slurm overrides the manifest's runner" in stderr
    assert re.search("its job was refused: sbatch: .*invalid partition", stderr)
    assert "--partition goes with --slurm" in node.project.run("-p", "main", expect=2).stderr
    assert "sbatch is not on PATH" in node.project.run("--slurm", env={"PATH": ""}, expect=2).stderr


def test_a_job_that_a_person_cancels_after_a_reattachment_stays_cancelled(node):
    start(node)
    job = held(node)
    node.kill()
    node.launch()
    assert held(node) == job
    node.scheduler.stop(job)
    assert f"somebody cancelled job {job}" in node.finish(expect=1).stderr
    assert len(node.submitted()) == 1


def test_an_impatient_second_ctrl_c_still_cancels_the_jobs(node):
    start(node, settings={"extraArgs": ["--hold"]})
    wait_until(lambda: "JobHeld" in (node.row()["reason"] or ""), "the job")
    hurry = f"kill -INT {node.process.pid} 2>/dev/null; sleep 1"
    node.scheduler.write("scancel", f'{hurry}; exec {shutil.which("scancel")} "$@"')
    node.cancel()
    assert node.live() == []


def test_a_task_of_the_harness_is_planned_asked_and_graded_in_jobs(node, tmp_path_factory):
    # The rows lie apart, since `datasets` would expand the variable in the name of the project's folder.
    data = tmp_path_factory.mktemp("rows")
    (data / "quiz.jsonl").write_text(doubling_rows(8))
    dataset = house(node.project.folder, f"dataset_kwargs: {{data_files: {{test: {data}/quiz.jsonl}}}}")
    with without_hub(data):
        node.start(models=[served(node.endpoint.url)], datasets=[dataset])
        assert node.values() == {("served", "quiz", "exact_match"): 75}
