"""Explains why Kueue has not admitted a Job. The Job does not show whether its queue is wrong or full."""

from collections.abc import Sequence

from evalfleet.control.cluster.api import Api, ApiError, Body, Kind
from evalfleet.control.runners.base import Queued
from evalfleet.control.runners.kubernetes.pod_status import LONGEST_CAUSE, condition_of
from evalfleet_api.text import one_line

_GROUP = "kueue.x-k8s.io"
_VERSIONS = ("v1beta2", "v1beta1")


async def explain_wait(api: Api, job: Body, queue: str) -> Queued:
    namespace = job["metadata"]["namespace"]
    for version in _VERSIONS:
        try:
            queues = await api.list(Kind(_GROUP, version, "localqueues"), namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            continue
        selector = f"{_GROUP}/job-uid={job['metadata']['uid']}"
        workloads = await api.list(Kind(_GROUP, version, "workloads"), namespace, labelSelector=selector)
        reason, words = _why_waiting(queue, queues, workloads)
        return Queued(reason, one_line(words, LONGEST_CAUSE))
    return Queued(
        "UnknownQueue", f"there is no queue {queue}, since Kueue is not installed; remove pod.queue"
    )


def _why_waiting(name: str, queues: Sequence[Body], workloads: Sequence[Body]) -> tuple[str, str]:
    by_name = {queue["metadata"]["name"]: queue for queue in queues}
    if name not in by_name:
        remedy = f"set pod.queue to {' or '.join(sorted(by_name))}" if by_name else "have one made"
        return "UnknownQueue", f"this namespace has no LocalQueue {name}; {remedy}"
    if inactive := condition_of(by_name[name], "Active", "False"):
        return "InactiveQueue", f"queue {name} admits nothing: {inactive['message']}"
    refusals = filter(None, (condition_of(workload, "QuotaReserved", "False") for workload in workloads))
    words = [f"waiting for quota in queue {name}", *(item["message"] for item in refusals if item["message"])]
    return "WaitingForQuota", ": ".join(words)
