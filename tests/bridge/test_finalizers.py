import pytest

from evalfleet.control import names
from evalfleet.control.bridge.finalizers import require_no_earlier_job
from evalfleet.control.runners.base import NotNowError
from evalfleet.control.runners.external.job import JobRecord
from support.world import World


async def test_a_task_that_was_made_again_waits_for_the_job_of_the_deleted_one_and_no_other():
    (task,) = (await World().settle()).tasks()

    def job(name=task.metadata.name, namespace=task.metadata.namespace, **fields):
        attempt = names.attempt_name(name, "deleted", 12)
        return JobRecord.model_construct(name=attempt, namespace=namespace, task_uid="deleted", **fields)

    require_no_earlier_job(task, [job(closed=True), job("another-task"), job(namespace="elsewhere")])
    with pytest.raises(NotNowError, match="waiting for job 77"):
        require_no_earlier_job(task, [job(id="77")])
