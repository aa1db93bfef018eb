"""Rows in a ConfigMap."""

import base64

from support.manifests import doubling, doubling_rows, served
from support.row_files import as_workbook
from support.runs import apply_run, status_of, succeeded
from support.waiting import wait_until


def test_a_run_says_that_it_waits_for_its_config_map_and_only_plan_mounts_it(operator, space, endpoint):
    datasets = [
        doubling(name, configMap={"name": "rows", "key": f"quiz.{name}"}) for name in ("jsonl", "xlsx")
    ]
    for dataset in datasets:
        del dataset["path"]
    apply_run(space, models=[served(endpoint.url)], datasets=datasets)
    wait_until(
        lambda: (
            "a ConfigMap that it needs is missing"
            in space.get("evalrun", "quiz-run").get("status", {}).get("message", "")
        ),
        "the reason for the wait",
    )
    assert '"rows"' in status_of(space)["message"]

    sheet = as_workbook([{"number": number, "twice": 2 * number} for number in range(8)])
    space.apply(
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "rows"},
            "data": {"quiz.jsonl": doubling_rows(4)},
            "binaryData": {"quiz.xlsx": base64.b64encode(sheet).decode()},
        }
    )
    scores = succeeded(space)["scores"]
    assert {score["dataset"]: score["value"] for score in scores} == {"jsonl": 75, "xlsx": 75}
    mounting = {
        job["metadata"]["labels"]["evalfleet.dev/stage"]
        for job in space.get("jobs")["items"]
        if any("configMap" in volume for volume in job["spec"]["template"]["spec"]["volumes"])
    }
    assert mounting == {"Plan"}
