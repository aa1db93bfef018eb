"""What a program can and cannot do. Each is small and ends by itself, should its guard fail."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile

import psutil
import pytest

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.work import Shard
from evalfleet_task.scorers import Reference
from evalfleet_task.scorers.code import sandbox as sandboxes
from evalfleet_task.scorers.code.sandbox import Sandbox, SandboxError
from evalfleet_task.scorers.code.scorer import usable_workers
from evalfleet_task.tasks import EvalTask
from support.manifests import served
from support.scoring import grade, scorer
from support.shared import write_jsonl
from support.stages import Stages
from support.waiting import wait_until

pytestmark = pytest.mark.slow
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

MEANS = {"namespaces", "landlock", "seccomp"}
SPINS = "import time\nend = time.time() + 60\nwhile time.time() < end: pass"
# The grandchild has a session of its own, and its parent is gone.
LEAVES_A_CHILD = """
import os, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        open("left", "w").close()
        time.sleep(60)
    os._exit(0)
while not os.path.exists("left"): time.sleep(0.01)
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where programs get their folders. Nothing may be left in it."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert working_in(folder) == []
    assert list(folder.iterdir()) == []


def working_in(folder):
    return [item for item in psutil.process_iter(["cwd"]) if str(folder) in (item.info["cwd"] or "")]


def run(program, tests="assert True", seconds=10, memory=256, without=()):
    return Sandbox(seconds, memory, without).run([program], tests)


def guarded(protection, program, only):
    """The verdict with one means of protection alone."""
    try:
        return Sandbox(10, 256, MEANS - {only}, [protection]).run([program], "assert True")
    except SandboxError as error:
        if "can no longer be had" not in str(error):
            raise
        pytest.skip(f"this system has no {only}")


def test_a_failure_names_the_exception_and_the_test():
    result = grade("Code", "def f(x):\n    return 1 / x", "assert f(1)\nassert f(0)", allowExecution=True)
    assert result.scores == {"accuracy": 0}
    error = "ZeroDivisionError: division by zero"
    assert result.details == {"status": "failed", "error": error, "test": "assert f(0)"}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("sys.exit(0)", "exited"),
        ("os._exit(0)", "exited"),
        ("[os.write(n, b'[\"passed\", null, null]\\n') for n in (1, 2, 3)]; os._exit(0)", "exited"),
        ("import unittest; unittest.main(module=None, argv=['x', 'os'])", "exited"),
        ("os.abort()", "crashed"),
        ("os.kill(os.getpid(), 9)", "killed"),
        ("raise KeyboardInterrupt('\\ud800')", "failed"),
        ("return input()", "failed"),
    ],
)
def test_only_tests_that_reach_their_end_pass(body, status):
    assert run(f"import os, sys\ndef f():\n    {body}", "f()").status == status


@pytest.mark.parametrize(("value", "status"), [(1, "passed"), (2, "failed")])
def test_the_tests_are_the_main_program_and_may_use_unittest(value, status):
    tests = (
        "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(x, 1)\n"
        "if __name__ == '__main__':\n    unittest.main()"
    )
    assert run(f"x = {value}\nif __name__ == '__main__':\n    x = 3 - x", tests).status == status


def test_ordinary_programs_are_not_hindered():
    program = """
import asyncio, concurrent.futures, pickle, shutil, sqlite3, subprocess, sys, yaml
class Point: pass
pickle.dumps(Point())
open("a", "w").write("é")
shutil.copy2("a", "b")
asyncio.run(asyncio.sleep(0))
for _ in range(100):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(print, "x" * 1000).result()
if sys.platform == "linux":
    subprocess.run([sys.executable, "-c", "import decimal"], check=True)
"""
    assert run(program) == ("passed", None, None, None)


def test_hashes_and_random_numbers_are_the_same_every_time():
    first, second = (run("import random\nraise ValueError(hash('a'), random.random())") for _ in range(2))
    assert first.error.startswith("ValueError")
    assert first == second


@pytest.mark.parametrize(
    ("program", "status"),
    [
        (SPINS, "timeout"),
        ("import signal\nsignal.signal(signal.SIGPROF, signal.SIG_IGN)\n" + SPINS, "timeout"),
        ("import time\ntime.sleep(60)", "timeout"),
        pytest.param(LEAVES_A_CHILD + SPINS, "timeout", marks=linux),
    ],
    ids=["spins", "ignores the signal", "sleeps", "leaves a child"],
)
def test_a_program_ends_at_the_time_limit(program, status):
    assert run(program, seconds=0.2).status == status


@linux
@pytest.mark.parametrize("without", [(), MEANS])
def test_a_child_ends_with_the_program(without):
    assert run(LEAVES_A_CHILD, without=without).status == "passed"


@pytest.mark.parametrize(
    ("program", "status"),
    [
        pytest.param("x = bytearray(300 * 2**20)", "memory", marks=linux),
        pytest.param(
            "import os, time\nos.fork(); os.fork()\nx = b'x' * 80 * 2**20\ntime.sleep(20)",
            "memory",
            marks=linux,
        ),
        ("for _ in range(20): print('x' * 2**20)", "output"),
        ("open('big', 'wb').write(bytes(20 * 2**20))", "files"),
        ("for n in range(1100): open(str(n), 'w').close()", "files"),
        (
            "import os\nfor _ in range(1100): os.mkdir('d'); os.chdir('d')\nopen('f', 'w').truncate(2**25)",
            "files",
        ),
    ],
    ids=["memory", "memory together", "output", "one file", "many files", "deep folders"],
)
def test_the_other_limits(program, status):
    assert run(program).status == status


@linux
@pytest.mark.parametrize("without", [(), ["listener"], MEANS])
def test_processes_are_limited_for_root_too(without):
    program = "import os, time\nfor _ in range(70):\n    if os.fork() == 0: break\ntime.sleep(20)"
    verdict = run(program, memory=4096, without=without)
    assert verdict.status == "processes" or verdict.error.startswith("PermissionError")


def test_a_program_inherits_no_variable_descriptor_or_input(monkeypatch, tmp_path):
    monkeypatch.setenv("MADE_UP_KEY", "open-sesame")
    program = """
import os, sys
assert "sesame" not in str(os.environ) and sys.stdin.read() == ""
def is_open(number):
    try: return bool(os.fstat(number))
    except OSError: return False
assert list(filter(is_open, range(1024))) == [0, 1, 2, 3]
"""
    with (tmp_path / "open").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        assert run(program) == ("passed", None, None, None)


@pytest.fixture
def bystander():
    process = subprocess.Popen(["sleep", "60"], env={"MADE_UP_KEY": "open-sesame", "PATH": os.defpath})
    yield process
    process.kill()
    process.wait()


@linux
@pytest.mark.parametrize("means", ["namespaces", "landlock"])
def test_another_process_keeps_its_environment(means, bystander):
    verdict = guarded("secrets", f"open('/proc/{bystander.pid}/environ').read()", means)
    assert verdict.error.startswith("PermissionError")


@linux
@pytest.mark.parametrize("means", ["seccomp", "landlock"])
def test_another_process_gets_no_signal(means, bystander):
    verdict = guarded("signals", f"import os\nos.kill({bystander.pid}, 15)", means)
    assert verdict.error.startswith("PermissionError")
    assert bystander.poll() is None


@linux
@pytest.mark.parametrize("means", ["namespaces", "seccomp"])
def test_there_is_no_network(means):
    with socket.create_server(("127.0.0.1", 0)) as server:
        program = f"import socket\nsocket.socket().connect({server.getsockname()})"
        assert run(program, without=MEANS).status == "passed"
        assert guarded("network", program, means).status == "failed"


@linux
def test_files_outside_its_folder_are_out_of_reach(tmp_path):
    file = tmp_path / "answers"
    file.write_text("42")
    mode = file.stat().st_mode
    for action in ("open(file).read()", "open(file, 'a')", "os.remove(file)", "open(file + '2', 'w')"):
        verdict = guarded("files", f"import os\nfile = {str(file)!r}\n{action}", "landlock")
        assert verdict.error.startswith("PermissionError")
    guarded("processes", f"import os\nos.chmod({str(file)!r}, 0)", "seccomp")
    assert (file.read_text(), file.stat().st_mode) == ("42", mode)


@linux
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_task_that_is_stopped(number, scratch, endpoint, tmp_path_factory):
    stages = Stages(tmp_path_factory.mktemp("run"))
    write_jsonl(stages.root / "quiz.jsonl", [{"question": "Write f", "answer": "assert f()"}])
    endpoint.script = lambda _: f"def f():\n    exec({LEAVES_A_CHILD + 'time.sleep(60)'!r}, {{}})"
    code = {"type": "Code", "allowExecution": True, "timeoutSeconds": 100}
    stages.plan(
        models=[served(endpoint.url)], datasets=[{"name": "quiz", "path": "quiz.jsonl", "scorer": code}]
    )
    stages.infer("served", "quiz")
    grading = EvalTask(stages.file("Eval", model="served", shards=[Shard(dataset="quiz")]))
    command = shlex.split(grading.get_command(stages.root / "task.json"))
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as task:
        wait_until(lambda: list(scratch.glob("*/left")), "the child", interval=0.02)
        assert working_in(scratch)
        os.killpg(task.pid, number)
        task.wait(30)
    wait_until(lambda: not list(scratch.iterdir()), "the folder to go", timeout=30, interval=0.02)


def test_a_fault_of_the_sandbox_is_no_wrong_answer(monkeypatch, scratch):
    ready = scorer("Code", allowExecution=True)
    ready.require_ready()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch / "gone"))
    with pytest.raises(SandboxError, match="gone"):
        ready.grade("x = 1", Reference("assert x"))
    with pytest.raises(InvalidInputError, match="TMPDIR"):
        scorer("Code", allowExecution=True).require_ready()


def test_limits_that_no_program_could_meet_are_refused():
    with pytest.raises(InvalidInputError, match=r"should have passed.*timeoutSeconds"):
        scorer("Code", allowExecution=True, timeoutSeconds=0.0001).require_ready()


def test_no_program_runs_with_fewer_protections_than_were_reported():
    with pytest.raises(SandboxError, match="network can no longer be had"):
        Sandbox(10, 256, MEANS, ["network"]).run([""], "")


def test_missing_protections_are_named(monkeypatch):
    hidden = []
    monkeypatch.setattr(sandboxes.linux, "hide_this_process", lambda: hidden.append(True))
    bare = scorer("Code", allowExecution=True)
    bare.sandbox.without = MEANS
    (warning,) = bare.warnings()
    assert all(f"({name})" in warning for name in ("files", "secrets", "network", "signals"))
    assert bool(hidden) == ("(memory)" not in warning) == (sys.platform == "linux")


@pytest.mark.parametrize(("file", "limit"), [("cpu.max", "50000 100000"), ("memory.max", "3")])
def test_a_containers_limits_bound_the_workers(tmp_path, monkeypatch, file, limit):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    (tmp_path / file).write_text("max 100000")
    assert usable_workers(1, tmp_path) == 8
    (tmp_path / file).write_text(limit)
    assert usable_workers(1, tmp_path) == 1
