"""What the chart renders, and that a real API server accepts it."""

import json

import pytest
import yaml

from evalfleet_api import __version__
from support.cluster import CHART
from support.shared import REPOSITORY


@pytest.fixture
def render(helm):
    def render(values=None, namespace="platform"):
        args = ["template", "evalfleet", CHART, f"--namespace={namespace}", "--values=-"]
        return [
            item for item in yaml.safe_load_all(helm(*args, input=json.dumps(values or {})).stdout) if item
        ]

    return render


def of_kind(objects, kind):
    return [item for item in objects if item["kind"] == kind]


def operator_pod(objects):
    (deployment,) = of_kind(objects, "Deployment")
    return deployment["spec"]["template"]["spec"]


def test_the_chart_lints(helm):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART).stdout


def test_by_default_one_operator_runs_the_images_of_this_version(render):
    objects = render()
    (deployment,) = of_kind(objects, "Deployment")
    (container,) = operator_pod(objects)["containers"]

    assert (deployment["spec"]["replicas"], deployment["spec"]["strategy"]) == (1, {"type": "Recreate"})
    assert container["image"] == f"evalfleet-operator:{__version__}"
    assert f"--task-image=evalfleet-task:{__version__}" in container["command"]
    assert container["securityContext"]["readOnlyRootFilesystem"]


def test_values_reach_the_operator_pod(render):
    zone = {"matchExpressions": [{"key": "zone", "operator": "Exists"}]}
    placement = {
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [zone]}}
        },
        "priorityClassName": "platform",
    }
    resources = {"requests": {"cpu": "1", "memory": "2Gi"}, "limits": {"memory": "3Gi"}}
    values = {
        "image": {"repository": "registry.example:5000/operator", "tag": "v1", "pullPolicy": "Always"},
        "taskImage": {"repository": "registry.example:5000/task", "tag": "v2", "pullPolicy": "Never"},
        "logLevel": "debug",
        "progressReadsPerSecond": 2.5,
        "metrics": {"port": 9100},
        "resources": resources,
    }

    pod = operator_pod(render(values | placement))

    (container,) = pod["containers"]
    assert (container["image"], container["imagePullPolicy"]) == (
        "registry.example:5000/operator:v1",
        "Always",
    )
    assert container["command"] == [
        "evalfleet",
        "operator",
        "--task-image=registry.example:5000/task:v2",
        "--task-image-pull-policy=Never",
        "--health-port=8081",
        "--log-level=debug",
        "--progress-reads-per-second=2.5",
        "--metrics-port=9100",
    ]
    assert container["resources"] == resources
    assert {key: pod[key] for key in placement} == placement


def test_a_tag_of_digits_is_not_turned_into_a_float(render):
    (container,) = operator_pod(render({"image": {"tag": 20261201}}))["containers"]
    assert container["image"] == "evalfleet-operator:20261201"


def test_the_operator_has_these_rights_and_no_others(render):
    objects = render()
    (role,) = of_kind(objects, "ClusterRole")
    (binding,) = of_kind(objects, "ClusterRoleBinding")
    rights = {}
    for rule in role["rules"]:
        for resource in rule["resources"]:
            rights.setdefault((*rule["apiGroups"], resource), set()).update(rule["verbs"])

    read = {"get", "list", "watch"}
    assert rights == {
        ("evalfleet.dev", "evalruns"): read,
        ("evalfleet.dev", "evalruns/status"): {"update", "patch"},
        ("evalfleet.dev", "evalruns/finalizers"): {"update"},
        ("evalfleet.dev", "evaltasks"): read | {"create", "delete", "patch"},
        ("evalfleet.dev", "evaltasks/status"): {"update", "patch"},
        ("evalfleet.dev", "evaltasks/finalizers"): {"update"},
        ("batch", "jobs"): read | {"create", "delete"},
        ("", "pods"): read,
        ("", "pods/log"): {"get"},
        ("", "events"): {"create", "list"},
        ("coordination.k8s.io", "leases"): {"list", "watch"},
    }
    account = operator_pod(objects)["serviceAccountName"]
    assert binding["subjects"] == [{"kind": "ServiceAccount", "name": account, "namespace": "platform"}]


def test_the_crds_are_emitted_unchanged_and_outlive_an_uninstall(render):
    crds = {crd["metadata"]["name"]: crd for crd in of_kind(render(), "CustomResourceDefinition")}
    published = [yaml.safe_load(file.read_text()) for file in (REPOSITORY / "crds").glob("*.yaml")]

    assert sorted(crds) == ["evalruns.evalfleet.dev", "evaltasks.evalfleet.dev"]
    assert crds == {crd["metadata"]["name"]: crd for crd in published}
    assert {crd["metadata"]["annotations"]["helm.sh/resource-policy"] for crd in crds.values()} == {"keep"}


def test_the_crds_can_be_left_to_someone_else(render):
    kinds = sorted(item["kind"] for item in render({"crds": {"install": False}}))
    assert kinds == ["ClusterRole", "ClusterRoleBinding", "Deployment", "Service", "ServiceAccount"]


def test_the_service_monitor_leads_through_the_service_to_the_operators_port(render):
    monitored = {"enabled": True, "labels": {"release": "stack", "shard": 1}, "interval": "15s"}
    objects = render({"metrics": {"port": 9100, "serviceMonitor": monitored}})
    (monitor,), (service,) = of_kind(objects, "ServiceMonitor"), of_kind(objects, "Service")
    (deployment,), (container,) = of_kind(objects, "Deployment"), operator_pod(objects)["containers"]

    assert monitor["metadata"]["labels"].items() >= {"release": "stack", "shard": "1"}.items()
    assert monitor["metadata"]["namespace"] == service["metadata"]["namespace"] == "platform"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"] == [{"port": "metrics", "honorLabels": True, "interval": "15s"}]
    assert service["spec"]["selector"] == deployment["spec"]["selector"]["matchLabels"]
    assert service["spec"]["ports"] == [{"name": "metrics", "port": 9100, "targetPort": "metrics"}]
    assert {"name": "metrics", "containerPort": 9100} in container["ports"]


def test_the_dashboard_reaches_the_sidecar_unchanged(render):
    dashboard = {"enabled": True, "namespace": "grafana", "annotations": {"grafana_folder": "Evals"}}
    (config,) = of_kind(render({"metrics": {"dashboard": dashboard}}), "ConfigMap")

    assert config["data"] == {"evalfleet.json": (CHART / "files" / "dashboard.json").read_text()}
    assert config["metadata"]["namespace"] == "grafana"
    assert config["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert config["metadata"]["annotations"] == {"grafana_folder": "Evals"}


def test_the_rules_take_their_labels_and_threshold_from_the_values(render):
    values = {"enabled": True, "labels": {"release": "stack"}, "maxErrorRatio": 0.25}
    (rule,) = of_kind(render({"metrics": {"prometheusRule": values}}), "PrometheusRule")
    (group,) = rule["spec"]["groups"]

    assert rule["metadata"]["labels"]["release"] == "stack"
    assert [item["alert"] for item in group["rules"] if "> 0.25" in item["expr"]] == [
        "EvalfleetHighErrorRate"
    ]


def test_metrics_can_be_switched_off_unless_something_needs_them(render):
    objects = render({"metrics": {"enabled": False}})

    assert of_kind(objects, "Service") == []
    assert "metrics" not in json.dumps(operator_pod(objects))
    with pytest.raises(AssertionError, match=r"need metrics\.enabled"):
        render({"metrics": {"enabled": False, "prometheusRule": {"enabled": True}}})


def test_a_restricted_namespace_admits_the_operator_pod(render, space):
    spec = operator_pod(render()) | {"serviceAccountName": "default"}

    def admit(spec):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "operator"}, "spec": spec}
        return space.kubectl("create", "--dry-run=server", "--filename=-", input=json.dumps(pod), check=False)

    assert admit(spec).stderr == ""
    assert "violates PodSecurity" in admit(spec | {"securityContext": {}}).stderr


def test_the_installed_operator_is_ready_and_cannot_read_secrets(cluster, operator):
    (pod,) = operator.pods()
    account = f"system:serviceaccount:{operator.namespace}:{pod['spec']['serviceAccountName']}"

    def may(*action):
        return cluster.kubectl("auth", "can-i", *action, "-A", f"--as={account}", check=False).stdout.strip()

    assert pod["status"]["containerStatuses"][0]["ready"]
    assert (may("create", "jobs"), may("get", "secrets"), may("list", "secrets")) == ("yes", "no", "no")
