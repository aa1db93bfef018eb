"""Finalizers: a task that is being deleted stays until its external jobs have ended."""

from collections import defaultdict
from collections.abc import Iterable

from evalfleet.control import names
from evalfleet.control.controllers.queue import all_of
from evalfleet.control.resources.base import RunKey
from evalfleet.control.resources.cluster import ClusterResources
from evalfleet.control.runners.base import Attempt, NotNowError
from evalfleet.control.runners.external.job import ExternalJob, JobRecord
from evalfleet.control.runners.external.runner import ExternalRunner
from evalfleet_api.evaltask import EvalTask


async def finalize_tasks(key: RunKey, resources: ClusterResources, runner: ExternalRunner) -> None:
    """Cancels the jobs of finished, deleted or missing tasks, and removes finalizers once no job is open."""
    tasks = {task.metadata.uid: task for task in resources.tasks(key) if runner.takes(task)}
    open_jobs: defaultdict[str, list[ExternalJob]] = defaultdict(list)
    for job in runner.jobs:
        if job.key != key:
            continue
        if not job.record.closed:
            open_jobs[job.record.task_uid].append(job)
        elif job.record.task_uid not in tasks:
            runner.forget(job)
    for uid, jobs in open_jobs.items():
        if uid not in tasks or tasks[uid].metadata.deleting or tasks[uid].status.finished:
            runner.cancel_jobs(jobs)
    done = (task for task in tasks.values() if task.metadata.deleting or task.status.finished)
    await all_of(
        resources.release(task)
        for task in done
        if names.FINALIZER in task.metadata.finalizers and task.metadata.uid not in open_jobs
    )


def require_no_earlier_job(task: EvalTask, jobs: Iterable[JobRecord]) -> None:
    """If a task was recreated while the bridge was down, its old job may not have been cancelled yet."""
    name = Attempt.current(task).name
    for job in jobs:
        is_other = job.namespace == task.metadata.namespace and job.task_uid != task.metadata.uid
        if is_other and not (job.closed or job.ending) and names.are_attempts_at_one_task(job.name, name):
            raise NotNowError(f"waiting for job {job.id or job.name}, of an earlier attempt, to stop")
