"""The Job of an attempt, and what its pod says about the attempt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from posixpath import dirname
from typing import Any

from evalfleet import names
from evalfleet.runners.base import KILLED, Attempt, Ended, Observation, Queued, Running
from evalfleet.runners.config_maps import config_map_volumes
from evalfleet_api import API_VERSION, GROUP
from evalfleet_api.pods import PodSettings, layer_maps, layer_pods
from evalfleet_api.storage import S3
from evalfleet_api.text import one_line

Body = Mapping[str, Any]

CONTAINER = "task"
GPU_RESOURCE = "nvidia.com/gpu"
VOLUME_ROOT = "/volume"

_TASK_ANNOTATION = f"{GROUP}/task-file"
_TASK_FOLDER = "/etc/evalfleet"
_USER = 65532
# Past its grace period by this much, a pod is on a node that no longer answers.
_SILENT_NODE = timedelta(seconds=60)
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
# Kubernetes' own words follow these, for whoever has to mend the cluster.
_PLAIN_WORDS = {
    f"Insufficient {GPU_RESOURCE}": "no GPU is free",
    r"persistentvolumeclaim \S+ not found": "its claim is missing",
    r"configmap \S+ not found": "a ConfigMap that it needs is missing",
    "unbound immediate PersistentVolumeClaims": "its claim has no volume",
    "^(ErrImage|ImagePull|InvalidImageName)": "its image cannot be pulled",
    "exceeded quota": "the namespace's quota is used up",
}


@dataclass(frozen=True)
class TaskImage:
    name: str
    pull_policy: str | None = None


def build_job(attempt: Attempt, image: TaskImage) -> dict[str, Any]:
    task = attempt.task
    pod = layer_pods(
        _defaults(image, task.spec.runner.claim_name), _s3_keys(task.spec.s3), task.spec.runner.pod
    )
    ours = names.MANAGED_BY | task.metadata.labels | {names.TASK_LABEL: names.label_value(task.metadata.name)}
    labels = (pod.labels or {}) | ours
    # An annotation reaches the container as it is. In a command or a variable, $(NAME) would be expanded.
    file = attempt.file(VOLUME_ROOT).model_dump_json(exclude_none=True)
    owner = {
        "apiVersion": API_VERSION,
        "kind": "EvalTask",
        "name": task.metadata.name,
        "uid": task.metadata.uid,
    }
    settings = pod.dump()
    for path, volume in config_map_volumes(task.spec, dirname(_TASK_FOLDER)).items():
        settings["volumes"].append(volume)
        settings["volumeMounts"].append({"name": volume["name"], "mountPath": path, "readOnly": True})
    gpus = {GPU_RESOURCE: str(task.spec.gpus)}
    container = {
        "name": CONTAINER,
        "command": ["evalfleet-task", f"{_TASK_FOLDER}/task.json", "--state-to-log"],
        "workingDir": VOLUME_ROOT,
        "resources": layer_maps(
            pod.resources or {}, {"requests": gpus, "limits": gpus} if task.spec.gpus else {}
        ),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    } | _pick(settings, "image", "imagePullPolicy", "env", "envFrom", "volumeMounts")
    placement = ("nodeSelector", "affinity", "tolerations", "priorityClassName", "runtimeClassName")
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": attempt.name,
            "namespace": task.metadata.namespace,
            "labels": labels,
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
        },
        "spec": {
            # One pod for each attempt: retries are decided above the runners, the same for all.
            "backoffLimit": 0,
            "template": {
                "metadata": {
                    "labels": labels,
                    "annotations": (pod.annotations or {}) | {_TASK_ANNOTATION: file},
                },
                "spec": {
                    "restartPolicy": "Never",
                    "automountServiceAccountToken": False,
                    "enableServiceLinks": False,
                    "containers": [container],
                }
                | _pick(
                    settings,
                    *placement,
                    "serviceAccountName",
                    "securityContext",
                    "imagePullSecrets",
                    "volumes",
                ),
            },
        },
    }


def observe_job(job: Body, pods: Sequence[Body], now: datetime) -> Observation:
    """The pod knows more than its Job, and knows it sooner. The Job speaks when the pod is gone."""
    pod = newest(pods)
    if pod is not None:
        return _observe_pod(pod, now)
    if _condition(job, "Complete"):
        return Ended(0)
    if _condition(job, "Failed") or _condition(job, "FailureTarget"):
        return Ended(None, "its pod was deleted", disrupted=True)
    if job["spec"].get("suspend"):
        return Queued("Suspended", "its Job is suspended, as by a queue")
    return Queued()


def is_over(job: Body, pod: Body | None) -> bool:
    """Not if a queue may resume the Job, or an injected sidecar keeps its pod, and so its GPUs."""
    if job["spec"].get("suspend"):
        return False
    if pod is None:
        return any(_condition(job, kind) for kind in ("Complete", "Failed", "FailureTarget"))
    containers = pod["status"].get("containerStatuses", [])
    stopped = bool(containers) and all("terminated" in container["state"] for container in containers)
    return stopped or pod["status"].get("phase") in ("Succeeded", "Failed")


def newest(pods: Sequence[Body]) -> Body | None:
    return max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)


def in_plain_words(reason: str, message: str) -> str:
    """Why Kubernetes does not start a pod."""
    found = (words for pattern, words in _PLAIN_WORDS.items() if re.search(pattern, f"{reason} {message}"))
    # The scheduler goes on to say why preempting would not help, which doubles the length.
    cause = re.split(r" (?:no new claims to deallocate, )?preemption: ", message)[0]
    return one_line(": ".join([*islice(found, 1), cause]), 700)


def _observe_pod(pod: Body, now: datetime) -> Observation:
    name, status = pod["metadata"]["name"], pod.get("status", {})
    container: Body = next(
        (item for item in status.get("containerStatuses", []) if item["name"] == CONTAINER), {}
    )
    state = container.get("state", {})
    deleted = pod["metadata"].get("deletionTimestamp")
    disruption = _condition(pod, "DisruptionTarget")
    taken = None
    if disruption:
        why = one_line(disruption.get("message") or disruption.get("reason", ""), 300)
        taken = f"its pod was evicted ({why})"
    elif deleted:
        taken = "its pod was deleted"

    # A sidecar that was injected may keep the pod running after the task has ended.
    if end := state.get("terminated"):
        code = end.get("exitCode")
        return Ended(
            code, taken or _cause(end, status), disrupted=code != 0 and taken is not None, process=name
        )
    if status.get("phase") == "Succeeded":
        return Ended(0, process=name)
    if status.get("phase") == "Failed":
        return Ended(None, taken or _cause({}, status), disrupted=taken is not None, process=name)
    if deleted and now - datetime.fromisoformat(deleted) > _SILENT_NODE:
        return Ended(None, "its pod was deleted, and its node does not answer", disrupted=True, process=name)
    if "running" in state:
        return Running(name)
    waiting = state.get("waiting", {})
    if waiting.get("reason", _ORDINARY_WAITS[0]) not in _ORDINARY_WAITS:
        reason = waiting["reason"]
        return Queued(reason, in_plain_words(reason, waiting.get("message") or reason), name)
    if unscheduled := _condition(pod, "PodScheduled", "False"):
        reason = unscheduled.get("reason") or "Unschedulable"
        return Queued(reason, in_plain_words(reason, unscheduled.get("message") or reason), name)
    return Queued(process=name)


def _cause(end: Body, pod_status: Body) -> str | None:
    if end.get("reason") == "OOMKilled":
        return "it ran out of memory; raise pod.resources.limits.memory"
    if words := pod_status.get("message") or end.get("message"):
        return one_line(words, 500)
    # Some runtimes report a container that was killed for memory as a plain error.
    return KILLED if end.get("exitCode") == 137 else pod_status.get("reason")


def _condition(resource: Body, kind: str, status: str = "True") -> Body | None:
    conditions = resource.get("status", {}).get("conditions") or []
    return next((item for item in conditions if item["type"] == kind and item["status"] == status), None)


def _pick(settings: Body, *fields: str) -> dict[str, Any]:
    return {field: settings[field] for field in fields if field in settings}


def _s3_keys(s3: S3 | None) -> PodSettings | None:
    return PodSettings(env_from=[{"secretRef": {"name": s3.secret_name}}]) if s3 and s3.secret_name else None


def _defaults(image: TaskImage, claim: str | None) -> PodSettings:
    """Enough for Pod Security `restricted`, with a read-only root."""
    source = {"fieldRef": {"fieldPath": f"metadata.annotations['{_TASK_ANNOTATION}']"}, "path": "task.json"}
    volumes: dict[str, dict[str, Any]] = {
        VOLUME_ROOT: {"name": "evalfleet-volume", "persistentVolumeClaim": {"claimName": claim}},
        _TASK_FOLDER: {"name": "evalfleet-task", "downwardAPI": {"items": [source]}},
        "/tmp": {"name": "evalfleet-tmp", "emptyDir": {}},
        "/dev/shm": {"name": "evalfleet-shm", "emptyDir": {"medium": "Memory"}},
    }
    if claim is None:
        del volumes[VOLUME_ROOT]
    return PodSettings.model_validate(
        {
            "image": image.name,
            "imagePullPolicy": image.pull_policy,
            # torch asks for the user's name, which an arbitrary UID lacks.
            "env": [{"name": "HOME", "value": "/tmp"}, {"name": "USER", "value": "evalfleet"}],
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": _USER,
                "runAsGroup": _USER,
                "fsGroup": _USER,
                # Otherwise every pod would first walk the whole volume, weights and all.
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "volumes": list(volumes.values()),
            "volumeMounts": [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()],
        }
    )
