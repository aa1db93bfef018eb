"""A real Prometheus, with the chart's rules and the dashboard's queries, on the real operator."""

import math
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from support.cluster import CHART
from support.manifests import doubling, served
from support.prometheus import Prometheus, fetch, promtool
from support.runs import apply_run, finished, succeeded
from support.waiting import wait_until

RUN_PHASES = {"Planning", "Inferring", "Evaluating", "Summarizing", "Suspended", "Succeeded", "Failed"}
TASK_PHASES = {"Planned", "Waiting", "Queued", "Running", "Succeeded", "Failed"}
OUTCOMES = {"answered", "rejected", "error", "resent"}
# The legends of the panels that cover the whole operator, whose values other tests have added to.
FLEET = {
    "Live runs": {"runs"},
    "Running tasks": {"tasks"},
    "Waiting tasks": {"tasks"},
    "GPUs in use": {"GPUs"},
    "Stalled tasks": {"tasks"},
    "Failed runs": {"runs"},
    "Runs by phase": RUN_PHASES,
    "Tasks by phase": TASK_PHASES,
    "Requests": OUTCOMES,
    "Tokens": {"prompt", "output"},
    "Retries and stalls": {
        "stall",
        *(f"retry: {why}" for why in ("Failed", "Died", "Stalled", "Interrupted")),
    },
    "Queue time": {"p50", "p95"},
    "Passes": {"ok", "conflict", "error"},
    "Time of a pass": {"p50", "p95"},
    "Status writes": {"phase", "progress"},
    "Queue and caps": {"waiting for a pass", "runs without series", "scores without series"},
}


@pytest.fixture(scope="module")
def monitoring(helm):
    """The specs of the chart's ServiceMonitor and PrometheusRule."""
    values = "--set=metrics.serviceMonitor.enabled=true,metrics.prometheusRule.enabled=true"
    objects = yaml.safe_load_all(
        helm("template", "evalfleet", CHART, values, "--set=crds.install=false").stdout
    )
    return {item["kind"]: item.get("spec") for item in objects if item}


@pytest.fixture
def address(cluster, operator, monitoring, tmp_path):
    """Where this machine reaches the port that the ServiceMonitor names, through the chart's Service."""
    (endpoint,) = monitoring["ServiceMonitor"]["endpoints"]
    target = [f"--namespace={operator.namespace}", "service/evalfleet-metrics", f":{endpoint['port']}"]
    command = [
        "kubectl",
        f"--kubeconfig={cluster.kubeconfig}",
        "port-forward",
        "--address=127.0.0.1",
        *target,
    ]
    log = tmp_path / "port-forward.log"
    with (
        log.open("w") as file,
        subprocess.Popen(command, env=cluster.env, stdout=file, stderr=file) as process,
    ):
        try:
            wait_until(lambda: "\n" in log.read_text(), "kubectl to forward the port", interval=0.1)
            found = re.match(r"Forwarding from (\S+)", log.read_text())
            assert found, log.read_text()
            yield found[1]
        finally:
            process.kill()


@pytest.fixture
def prometheus(operator, address, monitoring, tmp_path):
    """Set up as the Prometheus Operator would, which gives every target the label of its namespace."""
    (endpoint,) = monitoring["ServiceMonitor"]["endpoints"]
    job = {"labels": {"namespace": operator.namespace}, "honor_labels": endpoint["honorLabels"]}
    with Prometheus(tmp_path, address, rules=monitoring["PrometheusRule"], **job) as server:
        server.wait_for_scrapes()
        yield server


def test_the_alerts_fire_when_they_should_and_not_otherwise(monitoring, tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(monitoring["PrometheusRule"]))
    tests = shutil.copy(Path(__file__).with_name("alert_tests.yaml"), tmp_path)

    assert "4 rules found" in promtool("check", "rules", "--lint-fatal", tmp_path / "rules.yaml").stdout
    assert "SUCCESS" in promtool("test", "rules", tests).stdout


def test_every_panel_shows_a_real_run_whose_series_go_when_it_does(space, endpoint, prometheus, address):
    def shown():
        return prometheus.shown(namespace=space.name, run="quiz-run")

    def shows(title, series):
        """The whole dashboard, once one panel shows this."""
        return wait_until(lambda: (now := shown())[title] == series and now, f"{title} to show {series}")

    def above_zero(series):
        return {legend for legend, value in series.items() if value > 0}

    def of_the_namespace(metric=""):
        return prometheus.query(f'{metric}{{namespace="{space.name}"}}')

    endpoint.hold_from(10)
    spec = {"models": [served(endpoint.url, gpus=2, concurrency=1)], "datasets": [doubling()]}
    apply_run(space, "never-fits", runner={"maxGPUs": 0}, **spec)
    assert finished(space, "never-fits")["phase"] == "Failed"
    apply_run(space, **spec)

    during = shows("Progress", {"done": 0.25})
    assert {title: set(during[title]) for title in FLEET} == FLEET
    assert not any(math.isnan(value) for series in during.values() for value in series.values())
    for title in ("Live runs", "Running tasks", "GPUs in use", "Failed runs", "Tokens", "Status writes"):
        assert above_zero(during[title]) == FLEET[title], title
    assert during["Progress of unfinished runs"][f"{space.name}/quiz-run"] == 0.25
    assert (during["Phase"], during["Run's GPUs"]) == ({"Inferring": 1}, {"GPUs": 2})
    assert during["Run's stalled tasks"] == {"tasks": 0}
    assert during["Samples"] == {"needed": 40, "done": 10, "reused": 0}
    assert during["Run's tasks"] == dict.fromkeys(TASK_PHASES, 0) | {
        "Succeeded": 1,
        "Running": 1,
        "Planned": 2,
    }
    assert set(during["Run's requests"]) == OUTCOMES
    assert above_zero(during["Run's requests"]) == {"answered"}
    assert above_zero(during["Run's tokens"]) == {"prompt", "output"}
    assert above_zero(during["Time left"] | during["GPU-hours"]) == {"left", "hours"}
    assert {title for title, series in during.items() if not series} == {"Scores over time", "Run's scores"}
    assert space.name in prometheus.choices("namespace")
    assert prometheus.choices("run", namespace=space.name) == {"quiz-run", "never-fits"}
    ((alert, _),) = wait_until(lambda: of_the_namespace("ALERTS"), "an alert")
    assert (alert["alertname"], alert["run"], alert["alertstate"]) == (
        "EvalfleetRunFailed",
        "never-fits",
        "firing",
    )

    endpoint.release()
    (score,) = succeeded(space)["scores"]

    after = shows("Phase", {"Succeeded": 1})
    assert after["Scores over time"] == {f"served on quiz ({score['version']}): accuracy": 75}
    assert after["Run's scores"] == after["Scores over time"]
    assert (after["Run's GPUs"], after["Time left"]) == ({"GPUs": 0}, {})
    assert f"{space.name}/quiz-run" not in after["Progress of unfinished runs"]
    assert prometheus.choices("model", namespace=space.name) == {"served"}
    assert prometheus.choices("dataset", namespace=space.name) == {"quiz"}
    tokens = of_the_namespace("evalfleet_run_tokens_total")
    assert {labels["kind"]: value for labels, value in tokens if value} == {"prompt": 280, "output": 120}
    result = promtool("check", "metrics", input=fetch(f"http://{address}/metrics"), check=False)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")

    space.kubectl("delete", "evalruns", "--all")

    wait_until(lambda: not of_the_namespace(), "the runs' series and their alert to go")
    assert {title for title, series in shown().items() if series} >= set(FLEET)
