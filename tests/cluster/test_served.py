"""Served models in pods."""

import json

from support.manifests import doubling, doubling_rows, launched, values
from support.runs import apply_run, of_stage, succeeded
from support.shared import REPOSITORY


def test_a_pod_starts_its_server_with_a_key_from_a_secret_and_a_watcher_grades(operator, space):
    for file in ("endpoint.py", "endpoint_server.py"):
        space.put(REPOSITORY / "tests/support" / file, file)
    space.write("quiz.jsonl", doubling_rows(40))
    space.kubectl("create", "secret", "generic", "llm", "--from-literal=key=open-sesame")
    key = {"name": "SERVER_KEY", "valueFrom": {"secretKeyRef": {"name": "llm", "key": "key"}}}
    command = ["python", "endpoint_server.py", "$(PORT)", 20]
    model = launched(command, gpus=1, apiKeyEnv="SERVER_KEY", pod={"env": [key]}, extraBody={"a": {"b": [1]}})
    apply_run(
        space,
        models=[model],
        datasets=[doubling(), doubling("few", path="quiz.jsonl", limit=4)],
        eval={"task": "EvalWatch"},
    )

    status = succeeded(space)
    assert list(values(status["scores"]).values()) == [75, 75]
    (infer,) = of_stage(space, "evaltasks", "Infer")
    assert "an illegal memory access" in infer["status"]["lastError"]
    assert len(of_stage(space, "evaltasks", "Eval")) == 1
    logs = [space.read(path) for path in space.files(f"{status['directory']}/logs")]
    assert any("Its key is ***" in log for log in logs)
    assert "sesame" not in json.dumps([logs, space.get("evalruns,evaltasks,jobs")])
