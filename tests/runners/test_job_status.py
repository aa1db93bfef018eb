"""The endings of outside jobs that a rig cannot stage."""

import pytest

from evalfleet.control.controllers import task_decisions
from evalfleet.control.runners.base import Output, Queued
from evalfleet.control.runners.external.status import JobStatus, ending_of, is_over, observation_of
from evalfleet.control.schedulers import rjob
from evalfleet.control.schedulers.base import Job, JobReport, SubmitError, UnknownError
from evalfleet.control.schedulers.commands import CommandLine, Reply, Tools
from evalfleet.control.schedulers.slurm import COMMANDS, Slurm, read_submission, read_table
from evalfleet_api.schedulers import RJOBSettings, SlurmSettings
from support.world import World


def seen(state, **fields):
    return JobStatus(**{"id": "7", "report": JobReport(state), "over_since": 100, "started": True} | fields)


@pytest.mark.parametrize(
    ("known", "answered", "outcome"),
    [
        (seen("absent", exit_code=0), False, ("Succeeded", 0)),
        (seen("stopped", exit_code=0), False, ("Succeeded", 0)),
        (seen("succeeded"), False, ("Waiting", 1)),
        (seen("absent"), True, ("Waiting", 1)),
        (seen("failed", exit_code=4), True, ("Failed", 0)),
        (seen("stopped", exit_code=143), True, ("Failed", 0)),
        (seen("stopped", exit_code=143, cancelled=True), True, ("Waiting", 0)),
        (seen("preempted"), False, ("Waiting", 0)),
        (seen("timeout", exit_code=143), True, ("Waiting", 0)),
        (seen("timeout", exit_code=143), False, ("Waiting", 1)),
        (seen("absent", id=None, started=False), False, ("Waiting", 0)),
        (seen("absent", id=None, started=False, error="garbled"), False, ("Waiting", 0)),
    ],
)
async def test_success_takes_a_receipt_and_only_a_jobs_own_fault_uses_a_retry(known, answered, outcome):
    world = await World().plan()
    (task,) = world.tasks("Infer")
    ended = ending_of(known, answered_some=answered)
    status = task_decisions.observe(task, ended, Output(), task.metadata.creation_timestamp)
    assert (status.phase, status.failures) == outcome


def test_a_job_that_still_writes_is_not_given_up_on_the_word_of_a_listing():
    assert not is_over(seen("absent"), 129, grace=30)
    assert is_over(seen("absent"), 130, grace=30)
    assert not is_over(seen("absent", wrote_at=995), 1000, grace=30)
    assert not is_over(JobStatus(id="7", started=True, error="garbled"), 10**9, grace=30)


@pytest.mark.parametrize(
    "out", ["123\n", "Maintenance at 17:00\n123;clusterA\n", "Submitted batch job 123\n"]
)
def test_slurms_id_is_found_among_other_words(out):
    assert read_submission(Reply("sbatch", 0, out, "")) == "123"


@pytest.mark.parametrize("out", ["", "job 123 perhaps", "2026\n123\n"])
def test_an_id_is_never_guessed(out):
    with pytest.raises(UnknownError):
        read_submission(Reply("sbatch", 0, out, ""))


@pytest.mark.parametrize(
    ("err", "lasting"),
    [
        ("sbatch: error: QOSMaxSubmitJobPerUserLimit", False),
        ("sbatch: error: Batch job submission failed: Socket timed out on send/recv operation", False),
        ("sbatch: unrecognized option '--quotatype=auto'", True),
        ("something new", None),
    ],
)
def test_a_full_queue_is_waited_out_and_a_wrong_option_is_not(err, lasting):
    with pytest.raises(SubmitError) as caught:
        read_submission(Reply("sbatch", 1, "", err))
    assert caught.value.lasting is lasting


@pytest.mark.parametrize("out", ["", "error\n", "JOBID|STATE|REASON|NAME\n7|RUNN"])
def test_a_queue_without_its_heading_or_its_end_is_not_an_empty_one(out):
    with pytest.raises(UnknownError):
        read_table(Reply("squeue", 0, out, ""))


async def test_one_squeue_serves_all_jobs_and_the_accounts_explain_those_that_it_has_forgotten(tmp_path):
    queue = "JOBID|STATE|REASON|NAME\n1|RUNNING|None|job1\n2|RUNNING|None|somebody-elses\n5|NOVEL|None|job5\n"
    accounts = "JobID|State|Reason|JobName\n3|CANCELLED by 1000|None|job3\n4|OUT_OF_MEMORY|None|job4\n"
    calls = []
    tools = Tools(commands={"list": ["printf", queue], "history": ["printf", accounts]})
    slurm = Slurm(CommandLine(COMMANDS, tools, lambda command, *_: calls.append(command)))
    found = await slurm.poll(
        [Job(f"job{n}", "job", tmp_path, 0, SlurmSettings(), str(n)) for n in range(1, 6)]
    )
    assert isinstance(found.pop("job5"), UnknownError)
    assert [report.state for report in found.values()] == ["running", "absent", "stopped", "failed"]
    assert calls == ["list", "history"]


async def test_submissions_that_are_always_lost_come_to_an_end():
    (task,) = (await World().plan()).tasks("Infer")
    ended = ending_of(seen("absent", id=None, started=False, error="garbled"), answered_some=False)
    for _ in range(task.spec.runner.retry + 4):
        assert not task.status.finished
        status = task_decisions.observe(task, ended, Output(), task.metadata.creation_timestamp)
        task = task.model_copy(update={"status": status})
    assert (task.status.reason, "garbled" in task.status.message) == ("RetriesExhausted", True)


async def test_a_suspended_job_waits_and_so_cannot_stall(tmp_path):
    tools = Tools(commands={"list": ["printf", "JOBID|STATE|REASON|NAME\n7|SUSPENDED|None|job\n"]})
    found = await Slurm(CommandLine(COMMANDS, tools)).poll(
        [Job("job", "j", tmp_path, 0, SlurmSettings(), "7")]
    )
    known = JobStatus(id="7", started=True, report=found["job"])
    assert observation_of(known, 1) == Queued("Pending", "suspended in Slurm", "7")


async def test_so_does_one_that_rjob_has_suspended(tmp_path):
    tools = Tools(commands={"status": ["echo", "rjob job: Suspended"]})
    scheduler = rjob.RJOB(CommandLine(rjob.COMMANDS, tools))
    found = await scheduler.poll([Job("job", "j", tmp_path, 0, RJOBSettings(), "job")])
    known = JobStatus(id="job", started=True, report=found["job"])
    assert observation_of(known, 1) == Queued("Pending", "Suspended in RJOB", "job")
