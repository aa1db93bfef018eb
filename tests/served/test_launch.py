"""A server that the task starts."""

import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from evalfleet_task.models.openai import guard
from evalfleet_task.models.openai.server import _claim_port
from support.contract import kill_task
from support.manifests import doubling, launched
from support.shared import REPOSITORY, read_jsonl
from support.waiting import wait_until

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, str(REPOSITORY / "tests/support/endpoint_server.py"), "$(PORT)"]
SCORE = {("served", "quiz", "accuracy"): 75}


def servers(project):
    return read_jsonl(project.folder / "servers")


def asked(project):
    return (project.folder / "asked").read_text().splitlines()


def wait_until_gone(server):
    def lives(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_until(lambda: not any(map(lives, server["pids"])), "the server and its worker to go", 30, 0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="only there are a server's descendants known")
def test_a_worker_is_found_behind_a_server_whose_first_thread_has_ended():
    """As for a moment with any server of several threads that is killed. Here it lasts."""
    script = (
        "import ctypes, subprocess, threading, time\n"
        "print(subprocess.Popen(['sleep', '60'], start_new_session=True).pid, flush=True)\n"
        "threading.Thread(target=time.sleep, args=(60,)).start()\n"
        "ctypes.CDLL(None).pthread_exit(0)"
    )
    command = [sys.executable, guard.__file__, sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as guarding:
        worker = psutil.Process(int(guarding.stdout.readline()))
        wait_until(
            lambda: worker.parent().status() == psutil.STATUS_ZOMBIE, "the first thread", interval=0.02
        )
    assert not worker.is_running()


def test_each_task_has_a_server_on_its_own_gpu_and_port_and_the_command_is_the_models_identity(project):
    infer = {"partitioner": {"type": "NumWorker", "numWorker": 2}}
    model = launched(COMMAND, gpus=1, apiKeyEnv="SERVER_KEY")
    env = {"CUDA_VISIBLE_DEVICES": "4,5", "SERVER_KEY": "sesame", "http_proxy": "http://127.0.0.1:1"}
    project.write(models=[model], datasets=[doubling()], infer=infer)
    result = project.run(env=env)
    assert result.values == SCORE
    assert sorted(server["gpus"] for server in servers(project)) == ["4", "5"]
    assert len({server["port"] for server in servers(project)}) == 2
    for server in servers(project):
        wait_until_gone(server)
    assert "server: Its key is ***" in (result.directory / "logs/infer/served/quiz.out").read_text()
    assert not any("Its key" in path.read_text() for path in result.directory.glob("attempts/*/console.out"))

    project.run("-r", env=env)
    assert (len(servers(project)), len(asked(project))) == (2, 40)
    project.write(models=[launched(["timeout", 600, *COMMAND])], datasets=[doubling()])
    project.run("-r")
    assert len(asked(project)) == 80
    wait_until_gone(servers(project)[-1])


def test_a_servers_death_is_a_failed_attempt_and_the_next_goes_on_from_there(project):
    project.write(models=[launched([*COMMAND, 20], concurrency=1, retries=0)], datasets=[doubling()])
    result = project.run()
    assert (result.values, len(asked(project))) == (SCORE, 41)
    log = (result.directory / "logs/infer/served/quiz.out").read_text()
    assert "ended while it was being asked (exit code 3)" in log
    wait_until_gone(servers(project)[0])


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["sh", "-c", "echo Loading; echo No such weights >&2; exit 9"], "Loading | No such weights"),
        (["absent-server", "$(PORT)"], "cannot run absent-server"),
    ],
)
def test_a_server_that_does_not_start_says_why(project, command, words):
    project.write(models=[launched(command)], datasets=[doubling()], runner={"retry": 0})
    result = project.run(expect=1)
    assert words in " ".join(result.summary["problems"])
    assert set(result.values.values()) == {None}


@pytest.mark.parametrize("ending", ["Ctrl-C", "the task is killed", "the launcher is killed"])
def test_no_server_outlives_its_task(project, ending):
    (project.folder / "hold").touch()
    project.write(models=[launched(COMMAND)], datasets=[doubling()], runner={"retry": 0})
    process = project.start()
    wait_until((project.folder / "asked").exists, "a request", interval=0.05)
    if ending == "the task is killed":
        kill_task(project.experiments()[0] / "attempts")
    else:
        process.send_signal(signal.SIGINT if ending == "Ctrl-C" else signal.SIGKILL)
    wait_until_gone(servers(project)[0])


def test_servers_that_start_together_never_get_one_port():
    with ExitStack() as held:
        assert len({held.enter_context(_claim_port()).getsockname()[1] for _ in range(500)}) == 500
