"""The transfer pod's manifest. It copies one of the run's Jobs, so the pod reaches the same storage."""

import inspect
import sys
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from evalfleet.commands.fetch import sender
from evalfleet.control import names
from evalfleet.control.names import CONTAINER
from evalfleet.control.policy import TASK_FILE
from evalfleet_api import API_VERSION
from evalfleet_api.meta import Metadata

Body = dict[str, Any]

# The script is in a variable, since the command of `kubectl exec` must fit in a URL.
_SCRIPT = "EVALFLEET_SENDER"
_SENDER = ["python", "-P", "-c", f"import os; exec(os.environ['{_SCRIPT}'])"]
# This ends a sender that hangs. An idle pod ends by itself within minutes.
_DEADLINE_SECONDS = 24 * 3600
# Plan's pod may mount ConfigMaps that are gone, and Infer's has a model's placement.
_STAGES = ("Summarize", "Eval", "Plan", "Infer")
_ORDINARY_RESOURCES = ("cpu", "memory", "ephemeral-storage")
# These tie a pod to a Job, a task or a queue. The others choose its network policy and its node.
_DROPPED_PREFIXES = ("batch.kubernetes.io/", "kueue.x-k8s.io/")
_DROPPED_LABELS = ("job-name", "controller-uid", names.TASK_LABEL, names.STAGE_LABEL, names.MODEL_LABEL)


def best_job(jobs: Sequence[Body]) -> Body | None:
    def rank(job: Body) -> int:
        stage = job["metadata"].get("labels", {}).get(names.STAGE_LABEL)
        return _STAGES.index(stage) if stage in _STAGES else sys.maxsize

    usable = [job for job in jobs if names.TASK_LABEL in job["metadata"].get("labels", {})]
    usable.sort(key=lambda job: job["metadata"]["creationTimestamp"], reverse=True)
    return min(usable, key=rank, default=None)


def sender_pod(job: Body, run: Metadata, name: str) -> Body:
    template = deepcopy(job["spec"]["template"])
    container = next(item for item in template["spec"]["containers"] if item["name"] == CONTAINER)
    container["command"] = [*_SENDER, "wait"]
    container.setdefault("env", []).append({"name": _SCRIPT, "value": inspect.getsource(sender)})
    container["resources"] = {
        kind: {resource: amount for resource, amount in amounts.items() if resource in _ORDINARY_RESOURCES}
        for kind, amounts in container.get("resources", {}).items()
        if kind in ("requests", "limits")
    }
    labels = {
        label: value
        for label, value in template["metadata"].get("labels", {}).items()
        if label not in _DROPPED_LABELS and not label.startswith(_DROPPED_PREFIXES)
    }
    annotations = template["metadata"].get("annotations", {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": run.namespace,
            "labels": labels | {names.STAGE_LABEL: "Fetch"},
            "annotations": {
                key: value for key, value in annotations.items() if not key.startswith(_DROPPED_PREFIXES)
            },
            "ownerReferences": [
                {"apiVersion": API_VERSION, "kind": "EvalRun", "name": run.name, "uid": run.uid}
            ],
        },
        "spec": template["spec"]
        | {
            "containers": [container],
            "activeDeadlineSeconds": _DEADLINE_SECONDS,
            "terminationGracePeriodSeconds": 1,
        },
    }


def send_command(experiment: str, *, everything: bool) -> list[str]:
    """The Job's task file says where the storage is."""
    return [*_SENDER, "send", TASK_FILE, experiment, *(["--all"] if everything else [])]
