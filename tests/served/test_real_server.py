"""`transformers serve`, beside the same model in a task's own process."""

import socket
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest

from support.hub import hub_model
from support.local import BIN
from support.manifests import launched, served
from support.shared import REPOSITORY, SMOL
from support.waiting import wait_until

pytestmark = pytest.mark.model

SUMS = {
    "name": "sums",
    "path": str(REPOSITORY / "examples/data/arithmetic.csv"),
    "limit": 4,
    "system": "You are good at sums.",
    "messages": [
        {"role": "user", "content": "What is 1 + 1?"},
        {"role": "assistant", "content": "The answer is 2."},
        {"role": "user", "content": "{{ question }}"},
    ],
    "answer": "{{ answer }}",
    "generation": {"maxTokens": 16, "stop": ["\n"]},
    "scorer": {"type": "Number"},
}


def serve(folder, port):
    options = ["--device", "cpu", "--dtype", "float32", "--host", "127.0.0.1", "--port", port]
    return ["transformers", "serve", str(folder), *options]


@pytest.fixture
def address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program, *arguments = serve(hub_model(SMOL), str(port))
    with (tmp_path / "server.log").open("w") as log:
        server = subprocess.Popen([BIN / program, *arguments], stdout=log, stderr=log)

    def is_ready():
        assert server.poll() is None, (tmp_path / "server.log").read_text()
        try:
            return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health").status == 200
        except OSError:
            return False

    try:
        wait_until(is_ready, "the server", 300)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def test_greedy_text_is_the_same_by_address_by_launch_and_in_process(project, address):
    folder = str(hub_model(SMOL))
    models = [
        {"name": "here", "huggingFace": {"path": folder}},
        {"name": "plain", "huggingFace": {"path": folder, "chatTemplate": "Never"}},
        served(address, "addressed", model=folder),
        served(address, "completed", model=folder, api="Completions"),
        launched(serve(folder, "$(PORT)"), "launched", model=folder),
    ]
    project.write(models=models, datasets=[SUMS], runner={"maxNumWorkers": 1})
    result = project.run(env={"OMP_NUM_THREADS": "1"})
    texts = {model["name"]: [row["output"] for row in result.rows(model["name"], "sums")] for model in models}
    assert all(texts["here"])
    assert texts["addressed"] == texts["launched"] == texts["here"]
    assert texts["completed"] == texts["plain"]
