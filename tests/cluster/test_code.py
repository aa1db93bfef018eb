"""The Code scorer in a restricted pod."""

import json

from support.manifests import launched
from support.runs import apply_run, of_stage, succeeded
from support.shared import REPOSITORY

REPLY = """```python
import os

def environments():
    found = [repr(os.environ)]
    for process in range(1, os.getpid()):
        try:
            found.append(open(f"/proc/{process}/environ", errors="replace").read())
        except OSError:
            pass
    return "".join(found)
```"""
SERVER = f"""
import sys, threading
from endpoint import Endpoint
with Endpoint(lambda body: {REPLY!r}, ("127.0.0.1", int(sys.argv[1]))):
    threading.Event().wait()
"""
STATUSES = {
    "assert 'PYTHONHASHSEED' in environments()": "passed",
    "assert 'open-sesame' in environments()": "failed",
    "import socket\nenvironments()\nsocket.socket()": "failed",
    "while True: environments()": "timeout",
}


def test_a_pod_grades_code_which_sees_no_secret(operator, space):
    space.put(REPOSITORY / "tests/support/endpoint.py", "endpoint.py")
    space.write("server.py", SERVER)
    space.write("code.jsonl", "".join(json.dumps({"tests": tests}) + "\n" for tests in STATUSES))
    space.kubectl("create", "secret", "generic", "llm", "--from-literal=key=open-sesame")
    key = {"name": "MADE_UP_KEY", "valueFrom": {"secretKeyRef": {"name": "llm", "key": "key"}}}
    dataset = {"name": "code", "path": "code.jsonl", "prompt": "Pass {{ tests }}", "answer": "{{ tests }}"}
    apply_run(
        space,
        models=[launched(["python", "server.py", "$(PORT)"])],
        datasets=[dataset | {"scorer": {"type": "Code", "allowExecution": True, "timeoutSeconds": 2}}],
        runner={"pod": {"env": [key]}},
    )

    lines = space.read(f"{succeeded(space)['directory']}/results/served/code.jsonl").splitlines()
    assert [json.loads(line)["details"]["status"] for line in lines] == list(STATUSES.values())
    (job,) = of_stage(space, "jobs", "Eval")
    assert key in job["spec"]["template"]["spec"]["containers"][0]["env"]
