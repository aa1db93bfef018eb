"""A run among others: queues, claims of one node, other people's mistakes, and the tools of a platform."""

import json
import sys
from pathlib import Path

import pytest
import trustme
import yaml

from support.cluster import run
from support.manifests import doubling, doubling_rows, manifest, served, values
from support.model_hub import REPO
from support.runs import apply_run, live_pods, of_stage, patch, status_of, succeeded
from support.shared import REPOSITORY
from support.tiny_models import tiny_model
from support.waiting import wait_until

TLS_SERVER = """
import ssl, threading
from endpoint import Endpoint
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/evals/endpoint/server.pem")
with Endpoint(address=("0.0.0.0", 8443), tls=tls):
    print("listening", flush=True)
    threading.Event().wait()
"""


@pytest.fixture
def rig_only(cluster):
    if not cluster.rig:
        pytest.skip("it makes nodes, volumes or CRDs, and so runs only on the rig")


def waits_with(space, name, reason):
    return wait_until(
        lambda: (status := status_of(space, name)).get("reason") == reason and status["message"],
        f"run {name} to say {reason}",
    )


def reasons_told(space, name):
    selector = f"--field-selector=involvedObject.kind=EvalRun,involvedObject.name={name}"
    events = json.loads(space.kubectl("get", "events", selector, "--output=json").stdout)["items"]
    return {event["reason"]: event["type"] for event in events}


def test_an_unknown_queue_is_told_from_a_wait_for_quota_and_a_preempted_task_goes_on(
    rig_only, space, endpoint
):
    """Known fault 39. The test plays Kueue."""

    def of_kueue(kind, name, condition, truth, message, **metadata):
        status = {"conditions": [{"type": condition, "status": truth, "message": message}]}
        metadata |= {"name": name}
        return {"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": kind, "metadata": metadata, "status": status}

    def set_suspended(job, suspend):
        space.kubectl("patch", "job", job, "--patch", json.dumps({"spec": {"suspend": suspend}}))

    def queued():
        jobs = space.get("jobs", selector="kueue.x-k8s.io/queue-name=team")["items"]
        return next((job["metadata"] for job in jobs if job["spec"]["suspend"]), None)

    space.cluster.apply((REPOSITORY / "tests/standins/kueue.yaml").read_text())
    space.cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    space.apply(of_kueue("LocalQueue", "team", "Active", "True", ""))
    space.apply(of_kueue("LocalQueue", "held", "Active", "False", "its ClusterQueue is stopped"))
    spec = {"models": [served(endpoint.url, concurrency=1)], "datasets": [doubling()]}
    for name, queue in (("mistyped", "taem"), ("inactive", "held")):
        apply_run(space, name, **spec, runner={"pod": {"queue": queue}})
    endpoint.hold_from(5)
    apply_run(space, **spec, infer={"runner": {"retry": 0, "pod": {"queue": "team"}}})
    job = wait_until(queued, "the Job of inference")
    labels = {"kueue.x-k8s.io/job-uid": job["uid"]}
    space.apply(of_kueue("Workload", "job", "QuotaReserved", "False", "1 more needed", labels=labels))

    assert "no LocalQueue taem; set pod.queue to held or team" in waits_with(
        space, "mistyped", "UnknownQueue"
    )
    assert "its ClusterQueue is stopped" in waits_with(space, "inactive", "InactiveQueue")
    assert "quota in queue team: 1 more needed" in waits_with(space, "quiz-run", "WaitingForQuota")
    assert (live_pods(space), reasons_told(space, "mistyped")["UnknownQueue"]) == ([], "Warning")

    set_suspended(job["name"], False)
    wait_until(lambda: endpoint.asked["served Double 5"], "the task to be under way")
    set_suspended(job["name"], True)
    again = wait_until(lambda: (found := queued()) and found["uid"] != job["uid"] and found, "another Job")
    endpoint.release()
    set_suspended(again["name"], False)
    assert values(succeeded(space)["scores"]) == {("served", "quiz", "accuracy"): 75}
    assert [question for question, times in endpoint.asked.items() if times > 1] == ["served Double 5"]


def test_the_pods_of_a_read_write_once_claim_keep_to_one_node(rig_only, space, endpoint, request):
    """A second node with no kubelet, which the scheduler prefers by far, appears in mid-run."""
    cluster, preferred = space.cluster, {"matchExpressions": [{"key": "tempting", "operator": "Exists"}]}
    affinity = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": preferred}]}
    labels = {"kubernetes.io/hostname": "second", "tempting": "yes"}
    room = {"cpu": "64", "memory": "256Gi", "pods": "100"}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "second", "labels": labels}}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    spec = {
        "models": [served(endpoint.url)],
        "datasets": [doubling()],
        "runner": {"pod": {"affinity": {"nodeAffinity": affinity}, "tolerations": [{"operator": "Exists"}]}},
    }
    space.add_claim("single", "ReadWriteOnce")
    endpoint.hold_from(0)
    two = {"partitioner": {"type": "NumWorker", "numWorker": 2}}
    apply_run(space, **spec, infer=two, storage={"claimName": "single"})
    wait_until(lambda: [pod["status"]["phase"] for pod in live_pods(space)] == ["Running"] * 2, "two pods")

    request.addfinalizer(lambda: cluster.kubectl("delete", "node", "second", "--ignore-not-found"))
    cluster.kubectl("create", "--filename=-", input=json.dumps(node | {"status": status}))
    apply_run(space, "free", **spec)
    gone = live_pods(space)[0]["metadata"]["name"]
    space.kubectl("delete", "pod", gone)

    def nodes(stage, name):
        pods = [
            pod for pod in live_pods(space, stage) if pod["metadata"]["labels"]["evalfleet.dev/run"] == name
        ]
        return [pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]]

    assert wait_until(lambda: nodes("Plan", "free"), "the other run's pod") == ["second"]
    wait_until(lambda: len(nodes("Infer", "quiz-run")) == 2, "the pod to be replaced")
    assert nodes("Infer", "quiz-run") == ["node", "node"]
    space.kubectl("delete", "evalrun", "free", "--wait=false")
    cluster.kubectl("delete", "node", "second")
    space.kubectl("delete", "pods", "--field-selector=spec.nodeName=second", "--force", "--grace-period=0")
    endpoint.release()
    succeeded(space)


def test_malformed_runs_and_tasks_disturb_no_other_and_long_names_stay_apart(operator, space, endpoint):
    """With known fault 41."""

    def restarts():
        return [pod["status"]["containerStatuses"][0]["restartCount"] for pod in operator.pods()]

    before, spec = restarts(), {"models": [served(endpoint.url)], "datasets": [doubling()]}
    stored = spec | {"storage": {"claimName": space.claim}}
    deep = json.dumps(manifest("deep", **stored, runner={"pod": {"affinity": "HERE"}}))
    space.kubectl("create", "--filename=-", input=deep.replace('"HERE"', '{"a":' * 9000 + "1" + "}" * 9000))
    apply_run(space, "twins", **spec | {"datasets": [doubling(), doubling("QUIZ")]})
    apply_run(
        space, "shapeless", **spec, runner={"pod": {"env": [{"name": {"a": []}}], "affinity": {"b": 1}}}
    )
    apply_run(space, "prying", **spec | {"datasets": [doubling(path="../etc/evalfleet/task.json")]})
    task = {"stage": "Infer", "run": "x", "plan": "p", "workDir": "w", "experiment": "e"}
    task["runner"] = {"type": "Kubernetes", "retry": 0, "workerPools": {}}
    space.apply(manifest("stray", **task) | {"kind": "EvalTask"})
    names = ["n" * 79 + end for end in "ab"]
    for name in names:
        apply_run(space, name, **spec | {"models": [served(endpoint.url, "m" * 79 + name[-1])]})

    words = {
        "deep": "nested more than",
        "twins": "two datasets",
        "shapeless": "Job",
        "prying": "run's volumes",
    }
    for name, word in words.items():
        space.kubectl("wait", f"evalrun/{name}", "--for=condition=Finished", "--timeout=300s")
        assert word in space.kubectl("get", "evalrun", name, "--output=jsonpath={.status.message}").stdout
    assert [list(values(succeeded(space, name)["scores"]).values()) for name in names] == [[75], [75]]
    pods = [pod["metadata"]["labels"] for pod in of_stage(space, "pods", "Infer")]
    assert all(
        len({pod[f"evalfleet.dev/{label}"] for pod in pods}) == 2 for label in ("run", "model", "task")
    )
    assert restarts() == before
    plugin = Path(sys.executable).with_name("kubectl-board")
    assert "nested more than" in run([plugin, "--namespace", space.name], env=space.cluster.env).stdout


def test_helm_waits_for_a_run_with_a_private_authority_which_is_then_edited_and_expires(
    operator, space, tmp_path
):
    """With known fault 40."""
    authority = trustme.CA()
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "tls"}}
    space.apply(service | {"spec": {"selector": {"app": "tls"}, "ports": [{"port": 8443}]}})
    address = space.get("service", "tls")["spec"]["clusterIP"]
    space.write(
        "endpoint/server.pem", authority.issue_cert(address).private_key_and_cert_chain_pem.bytes().decode()
    )
    space.write("endpoint/tls.py", TLS_SERVER)
    space.put(REPOSITORY / "tests/support/endpoint.py", "endpoint/endpoint.py")
    space.write("quiz.jsonl", doubling_rows(8))
    space.start_pod("tls", operator.images.operator, ["python", "-B", "/evals/endpoint/tls.py"])
    space.kubectl("label", "pod", "tls", "app=tls")
    space.kubectl("create", "configmap", "ca", f"--from-literal=ca.pem={authority.cert_pem.bytes().decode()}")
    pod = {
        "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "volumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
    }
    spec = {
        "models": [served(f"https://{address}:8443/v1", caFile="/etc/ca/ca.pem")],
        "datasets": [doubling()],
        "runner": {"pod": pod},
        "storage": {"claimName": space.claim},
    }
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: evals, version: 1.0.0}")
    (tmp_path / "templates/run.yaml").write_text('{{ .Files.Get "run.yaml" }}')

    def release(timeout, **changes):
        (tmp_path / "run.yaml").write_text(yaml.safe_dump(manifest(**spec | changes)))
        flags = [f"--namespace={space.name}", "--wait", f"--timeout={timeout}s"]
        return space.cluster.helm("upgrade", "--install", "evals", tmp_path, *flags, check=False)

    assert release(300).returncode == 0
    assert values(status_of(space)["scores"]) == {("served", "quiz", "accuracy"): 75}

    refused = release(30, runner={"type": "Slurm"})
    assert (refused.returncode, "Failed" in refused.stderr) == (1, True), refused.stderr
    assert status_of(space)["launch"]["number"] == 2
    told = {"Planning": "Normal", "Planned": "Normal", "Succeeded": "Normal", "Failed": "Warning"}
    assert reasons_told(space, "quiz-run").items() >= told.items()

    files = space.files("outputs")
    patch(space, ttlSecondsAfterFinished=2)
    wait_until(lambda: not space.get("evalruns,evaltasks,jobs")["items"], "the run to expire")
    assert (space.files("outputs"), "Expired" in reasons_told(space, "quiz-run")) == (files, True)


def test_two_pods_that_start_together_download_the_weights_once(rig_only, operator, space, tmp_path):
    space.put(tiny_model(tmp_path / "model"), "hub/model")
    space.put(REPOSITORY / "tests/support/model_hub.py", "hub/model_hub.py")
    space.write("quiz.jsonl", doubling_rows(4))
    space.write("cache/.keep", "")
    space.add_claim("downloads", "ReadWriteMany", "cache")
    space.start_pod(
        "hub", operator.images.operator, ["python", "/evals/hub/model_hub.py", "/evals/hub/model"]
    )
    space.wait_for_pod("hub", "Running")
    wait_until(lambda: "listening" in space.kubectl("logs", "hub").stdout, "the hub")
    address = f"http://{space.get('pod', 'hub')['status']['podIP']}:8000"

    apply_run(
        space,
        models=[{"name": "tiny", "huggingFace": {"path": REPO}, "generation": {"maxTokens": 2}}],
        datasets=[doubling()],
        mode="Infer",
        infer={"partitioner": {"type": "NumWorker", "numWorker": 2, "minTaskSize": 1}},
        runner={"retry": 0, "pod": {"env": [{"name": "HF_ENDPOINT", "value": address}]}},
        storage={"claimName": space.claim, "cacheClaimName": "downloads"},
    )

    succeeded(space)
    assert len(of_stage(space, "pods", "Infer")) == 2
    assert space.kubectl("logs", "hub").stdout.count("downloaded model.safetensors") == 1
    assert any(path.endswith("model.safetensors") for path in space.files("cache/huggingface"))
