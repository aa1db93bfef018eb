"""A scheduler's output is read rightly, or says nothing. Half a reply never makes a job absent or another."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfleet.control.schedulers import dlc, rjob, slurm, volc
from evalfleet.control.schedulers.base import SubmitError, UnknownError
from evalfleet.control.schedulers.commands import Reply
from evalfleet_api.text import printable
from support.properties import damaged, forged, seeded

pytestmark = pytest.mark.slow

NAMES = st.from_regex(r"[a-z][a-z0-9-]{0,12}", fullmatch=True)
BANNERS = st.sampled_from(["", "Welcome to login-3\n", "[notice] maintenance on 12 May\n\n", "新版本可用\n"])
STAMP = "09-03 12:00:00 [INFO]"


def table(heading, rows):
    border = "+" + "+".join("-" * 9 for _ in heading) + "+\n"
    lines = ["| " + " | ".join(row) + " |\n" for row in (heading, *rows)]
    return border + lines[0] + border + "".join(lines[1:]) + border * bool(rows)


def slurm_listing(jobs):
    return "JOBID|STATE|REASON|NAME\n" + "".join(f"{key}|{state}|None|{name}\n" for key, name, state in jobs)


def dlc_listing(jobs):
    return table(["Name", "JobId", "JobStatus"], [(name, key, state) for key, name, state in jobs])


def volc_listing(jobs):
    return (
        json.dumps([dict(zip(["JobId", "JobName", "Status"], job, strict=True)) for job in jobs], indent=2)
        + "\n"
    )


def rjob_listing(jobs):
    lines = (
        f"{STAMP} rjob {key} (showname={name}): {state}\n{STAMP}   |- 0 failed\n" for key, name, state in jobs
    )
    return f"{STAMP} cluster: a\n" + "".join(lines)


LISTINGS = {
    "slurm": (slurm_listing, slurm.read_table, ["PENDING", "RUNNING", "COMPLETED"]),
    "dlc": (dlc_listing, dlc.DLC.read_listing, ["Queuing", "Running", "Succeeded"]),
    "volc": (volc_listing, volc.VOLC.read_listing, ["Queue", "Running", "Success"]),
    "rjob": (rjob_listing, rjob.RJOB.read_listing, ["Inqueue", "Running", "Succeeded"]),
}
# The id's prefix, the reply, and its reader.
SUBMISSIONS = {
    "slurm": ("", "{};hpc\n".format, slurm.read_submission),
    "dlc": ("dlc", lambda key: table(["JobId"], [[key]]), lambda reply: dlc.read_submission(reply, "a")),
    "volc": ("t-", "创建任务成功，task_id={}\n".format, lambda reply: volc.read_submission(reply, "a")),
    "rjob": (
        "a-",
        f"{STAMP} created rjob_name: {{}}\n".format,
        lambda reply: rjob.read_submission(reply, "a"),
    ),
}


def reply(out, code=0, err=""):
    return Reply("tool", code, out if isinstance(out, str) else out.decode(errors="replace"), err)


def listed(kind, out):
    return [(entry.id, entry.name, entry.state) for entry in LISTINGS[kind][1](reply(out))]


def jobs_of(kind):
    job = st.tuples(st.integers(1, 10**9).map(str), NAMES, st.sampled_from(LISTINGS[kind][2]))
    return st.lists(job, max_size=4, unique_by=lambda job: job[0])


@pytest.mark.parametrize("kind", LISTINGS)
@seeded(25)
@given(data=st.data(), banner=BANNERS)
def test_a_listing_is_read_whole_and_no_cut_changes_a_job(kind, data, banner):
    jobs = data.draw(jobs_of(kind))
    out = banner + LISTINGS[kind][0](jobs)
    assert listed(kind, out) == jobs
    for cut in range(1, len(out)):
        with suppress(UnknownError):
            found = listed(kind, out[:cut])
            # Only a cut between lines can pass for a shorter listing.
            assert found == (jobs[: len(found)] if "\n" in out[cut - 1 : cut + 1] else jobs)


@pytest.mark.parametrize("kind", LISTINGS)
@seeded(40)
@given(data=st.data())
def test_damage_to_one_job_changes_no_other(kind, data):
    jobs = [(f"{n}{n}{n}", f"job-{n}", LISTINGS[kind][2][n - 1]) for n in (1, 2, 3)]
    lines = LISTINGS[kind][0](jobs).encode().splitlines(keepends=True)
    place = next(number for number, line in enumerate(lines) if b"222" in line)
    lines[place] = data.draw(damaged(lines[place][:-1])) + b"\n"
    with suppress(UnknownError):
        found = listed(kind, b"".join(lines))
        assert (found[0], found[-1]) == (jobs[0], jobs[-1])


@pytest.mark.parametrize("kind", SUBMISSIONS)
@seeded(15)
@given(number=st.integers(1, 10**9), banner=BANNERS)
def test_a_submission_gives_its_id_and_never_half_of_it(kind, number, banner):
    prefix, write, read = SUBMISSIONS[kind]
    job_id = f"{prefix}{number}"
    out = banner + write(job_id)
    assert read(reply(out)) == job_id
    for cut in range(len(out)):
        with suppress(UnknownError):
            assert read(reply(out[:cut])) in (job_id, None)


@pytest.mark.parametrize("kind", LISTINGS)
@seeded(40)
@given(data=st.data(), code=st.sampled_from([0, 0, 1, -9]), on_stderr=st.booleans())
def test_any_output_is_read_or_refused_in_printable_words(kind, data, code, on_stderr):
    status = {"JobId": "1", "Status": "Running", "DisplayName": "a", "ReasonMessage": "b"}
    samples = [LISTINGS[kind][0]([("1", "a", "Running")]), SUBMISSIONS[kind][1]("1"), json.dumps(status)]
    pieces = [b"Error: not found\n", b"\n[", b"9" * 5000, b"[" * 5000, b"|", b"+--+\n"]
    spoilt = damaged(data.draw(st.sampled_from(samples)).encode(), pieces).map(lambda out: reply(out).out)
    text = data.draw(spoilt | forged([status]).map(json.dumps) | forged(status).map(json.dumps))
    said = reply("", code, text) if on_stderr else reply(text, code)
    readers = [LISTINGS[kind][1], SUBMISSIONS[kind][2]]
    if vendor := {"dlc": dlc.DLC, "volc": volc.VOLC, "rjob": rjob.RJOB}.get(kind):
        readers.append(lambda said: vendor.read_status(said, "1"))
    for read in readers:
        try:
            read(said)
        except (UnknownError, SubmitError) as error:
            assert "tool: " in printable(str(error)) == str(error)  # noqa: PT017
