"""A built-in benchmark and a judge, in pods."""

import json

from support.manifests import launched, values
from support.runs import apply_run, of_stage, succeeded
from support.shared import REPOSITORY

SERVER = """
import sys, threading
from endpoint import Endpoint, doubles, question_of

def script(body):
    if body["model"] == "judge":
        return "Grade: B" if "is 9." in question_of(body) else "Grade: A"
    return doubles(body)

with Endpoint(script, ("127.0.0.1", int(sys.argv[1]))):
    threading.Event().wait()
"""


def test_a_judge_gets_a_gpu_pod_of_its_own_after_the_model(operator, space):
    space.put(REPOSITORY / "tests/support/endpoint.py", "endpoint.py")
    space.write("server.py", SERVER)
    rows = ({"question": f"Double {number}", "answer": f"#### {2 * number}"} for number in range(1, 5))
    space.write("sums/test.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    command = ["python", "server.py", "$(PORT)"]
    apply_run(
        space,
        models=[launched(command)],
        judges=[launched(command, "judge", gpus=1)],
        datasets=[
            {
                "benchmark": "gsm8k",
                "path": "sums",
                "limit": 4,
                "fewShot": {"count": 0},
                "scorer": {"type": "Judge", "judge": "judge"},
            }
        ],
    )

    status = succeeded(space)
    assert (values(status["scores"]), status["progress"]) == ({("served", "gsm8k", "accuracy"): 75}, "8/8")
    specs = [task["spec"] for task in of_stage(space, "evaltasks", "Infer")]
    assert sorted((spec["model"], spec["gpus"], spec["round"]) for spec in specs) == [
        ("judge", 1, 2),
        ("served", 0, 1),
    ]
