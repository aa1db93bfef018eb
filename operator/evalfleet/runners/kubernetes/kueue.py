"""Why Kueue has not admitted a Job. One in a mistyped queue looks just like one that awaits quota."""

from collections.abc import Sequence

from evalfleet.cluster.api import Api, ApiError, Body, Kind
from evalfleet.runners.base import Queued
from evalfleet.runners.kubernetes.pod_status import condition_of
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
        return _in_words(queue, queues, workloads)
    return Queued(
        "UnknownQueue", f"there is no queue {queue}, since Kueue is not installed; remove pod.queue"
    )


def _in_words(name: str, queues: Sequence[Body], workloads: Sequence[Body]) -> Queued:
    by_name = {queue["metadata"]["name"]: queue for queue in queues}
    if name not in by_name:
        remedy = f"set pod.queue to {' or '.join(sorted(by_name))}" if by_name else "have one made"
        return Queued("UnknownQueue", one_line(f"this namespace has no LocalQueue {name}; {remedy}", 700))
    if inactive := condition_of(by_name[name], "Active", "False"):
        return Queued("InactiveQueue", one_line(f"queue {name} admits nothing: {inactive['message']}", 700))
    refusals = filter(None, (condition_of(workload, "QuotaReserved", "False") for workload in workloads))
    words = [f"waiting for quota in queue {name}", *(item["message"] for item in refusals if item["message"])]
    return Queued("WaitingForQuota", one_line(": ".join(words), 700))
