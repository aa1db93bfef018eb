"""The adapters of DLC, VOLC and RJOB: against the stand-ins, and against replies that are written out."""

import asyncio
import json
import os
import re
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from evalfleet.control.schedulers import dlc, rjob, volc
from evalfleet.control.schedulers.base import Job, JobReport, SubmitError, UnknownError
from evalfleet.control.schedulers.commands import CommandLine, Reply, Tools
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schedulers import DLCSettings, RJOBSettings, VOLCSettings
from support.standins import StandIn
from support.waiting import wait_until

KINDS = {
    "dlc": (dlc, dlc.DLC, DLCSettings),
    "volc": (volc, volc.VOLC, VOLCSettings),
    "rjob": (rjob, rjob.RJOB, RJOBSettings),
}
STATES = {
    "dlc": {
        "queued": "Creating Queuing Bidding EnvPreparing SanityChecking Restarting",
        "running": "Running",
        "stopping": "Stopping",
        "succeeded": "Succeeded SucceededReserving",
        "failed": "Failed FailedReserving",
        "stopped": "Stopped",
    },
    "volc": {
        "queued": "Initialized Queue Staging Creating Waiting Queueing Deploying",
        "running": "Running",
        "stopping": "Killing Stopping",
        "succeeded": "Success SuccessHolding Completed",
        "failed": "Failed FailedHolding Exception",
        "stopped": "Killed Cancelled Stopped",
    },
    "rjob": {
        "queued": "Submitted Inqueue Queued Pending Starting Restarting Suspended",
        "running": "Running RUNNING",
        "stopping": "Stopping Killing",
        "succeeded": "Succeeded",
        "failed": "Failed",
        "stopped": "Stopped Cancelled",
        "timeout": "Timeout",
    },
}
AWKWARD = """-a 'b' "c" $(touch made) `d` {id} \\ ;*"""
INFO = "01-02 03:04:05 [INFO]"


def only(*kinds):
    return pytest.mark.parametrize("site", kinds, indirect=True)


class Site(StandIn):
    """A stand-in, with its adapter."""

    def adapter(self, **tools):
        module, adapter, _ = KINDS[self.kind]
        return adapter(CommandLine(module.COMMANDS, Tools(**tools)))

    def chosen(self, **more):
        return KINDS[self.kind][2].model_validate(self.settings | more)

    def job(self, name="ef-a-1", script="true", gpus=0, folder=None, **more):
        job = Job(name, "ef-a-", self.folder.parent / (folder or name), gpus, self.chosen(**more))
        job.folder.mkdir(exist_ok=True)
        job.script.write_text(script)
        return job

    def existing(self, name="ef-a-1", state="Running", **more):
        job = Job(name, "ef-a-", self.folder, 0, self.chosen(**more))
        return replace(job, id=self.add(rjob.job_name(job) if self.kind == "rjob" else name, state))

    async def submit(self, *args, **more):
        job = self.job(*args, **more)
        return replace(job, id=await self.adapter().submit(job))

    async def states(self, *jobs, **tools):
        seen = await self.adapter(**tools).poll(jobs)
        return [getattr(seen[job.name], "state", "unknown") for job in jobs]

    def wait(self, claim):
        wait_until(claim, "the stand-in's jobs", timeout=20, interval=0.01)

    def finish(self):
        self.wait(lambda: not any(job["live"] for job in self.jobs()))


@pytest.fixture(params=KINDS)
def site(request, tmp_path, monkeypatch):
    site = Site(request.param, tmp_path / "state")
    for name, value in site.env.items():
        monkeypatch.setenv(name, value)
    yield site
    site.close()


def reply(out="", code=0, err=""):
    return Reply("cli", code, out, err)


async def test_a_job_waits_runs_and_ends_as_its_script_does(site):
    site.hold()
    good, bad = await site.submit(), await site.submit("ef-a-2", "echo no python here; exit 3")
    site.wait(lambda: all(job["state"] in ("Queuing", "Queue", "Inqueue") for job in site.jobs()))
    waiting = (await site.adapter().poll([good]))[good.name]
    assert (waiting.state, waiting.blocked) == ("queued", True)
    assert waiting.words.endswith(f"in {site.kind.upper()}")
    site.release()
    site.finish()
    assert await site.states(good, bad) == ["succeeded", "failed"]
    assert "no python here" in await site.adapter().log(bad)


@pytest.mark.slow
async def test_a_path_stays_text_and_no_variable_travels_with_the_job(site, monkeypatch):
    monkeypatch.setenv("OF_THE_SUBMITTER", "1")
    more = {"extraEnvs": ["KEY=hush"]} | ({"env": {"TOKEN": "hush"}} if site.kind == "rjob" else {})
    job = await site.submit(script='env > "${0%/*}/env"', folder=f"{AWKWARD}\nnext", **more)
    site.finish()
    assert "OF_THE_SUBMITTER" not in (job.folder / "env").read_text()
    assert "hush" not in json.dumps(site.calls())


@pytest.mark.slow
async def test_every_state_has_its_meaning_and_a_new_one_is_unknown(site):
    words = {word: state for state, words in STATES[site.kind].items() for word in words.split()}
    words |= {"Unknown": "unknown", "Melting": "unknown"}
    jobs = [site.existing(f"ef-a-failed-running-{n}", word) for n, word in enumerate(words)]
    assert dict(zip(words, await site.states(*jobs), strict=True)) == words


@pytest.mark.slow
async def test_a_site_can_add_states_and_replace_commands(site, monkeypatch):
    job = site.existing(state="Evicted")
    monkeypatch.setenv("PATH", os.environ["PATH"].partition(os.pathsep)[2])
    executable = str(site.executable)
    assert await site.states(job, executable=executable, states={"evicted": "preempted"}) == ["preempted"]
    adapter = site.adapter(commands={"log": ["echo", "{id}", "{family}"]})
    assert (await adapter.log(job)).startswith(f"{job.id} ef-a-")


@pytest.mark.slow
@only("dlc", "volc")
async def test_a_stop_is_a_preemption_only_where_the_job_is_preemptible(site):
    word = {"dlc": "Stopped", "volc": "Killed"}[site.kind]
    jobs = site.existing("ef-a-1", word, preemptible=True), site.existing("ef-a-2", word, preemptible=False)
    assert await site.states(*jobs) == ["preempted", "stopped"]


@pytest.mark.slow
async def test_a_poll_takes_one_call_for_each_hundred_jobs(site):
    jobs = [site.existing(f"ef-a-{n}") for n in range(150)]
    assert await site.states(*jobs) == ["running"] * 150
    assert len(site.calls()) == (1 if site.kind == "rjob" else 2)
    assert await site.adapter().poll([]) == {}


@pytest.mark.slow
@only("dlc", "rjob")
async def test_each_workspace_or_namespace_has_a_listing_of_its_own(site):
    site.hold()
    other = {"workspaceId": 7} if site.kind == "dlc" else {"extraArgs": ["--namespace", "other"]}
    jobs = [site.existing("ef-a-1"), site.existing("ef-a-2")]
    jobs += [await site.submit("ef-a-3", **other), await site.submit("ef-a-4", **other)]
    assert await site.states(*jobs) == ["running", "running", "queued", "queued"]
    assert len(site.calls()) == 2 + 2


@pytest.mark.slow
async def test_a_listing_that_does_not_work_is_done_without(site):
    jobs = [site.existing(f"ef-a-{n}") for n in range(5)]
    assert await site.states(*jobs, commands={"list": [site.kind, "browse"]}) == ["running"] * 5


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["garble", "fail"])
async def test_a_service_in_trouble_is_unknown_and_not_asked_about_every_job(site, fault):
    jobs = [site.existing(f"ef-a-{n}") for n in range(30)]
    site.fault("status", fault, times=99)
    site.fault("find", fault)
    assert await site.states(*jobs) == ["unknown"] * 30
    assert len(site.calls()) == 1 + 4
    with pytest.raises(UnknownError):
        await site.adapter().find(jobs[0])


@pytest.mark.slow
async def test_every_call_that_hangs_is_unknown(site):
    job, adapter = site.existing(), site.adapter(timeout_seconds=0.2)
    for command in ("submit", "status", "find", "cancel", "log"):
        site.fault(command, "hang", times=9)
    calls = adapter.submit(site.job("ef-a-2")), adapter.find(job), adapter.cancel([job]), adapter.log(job)
    seen, *errors = await asyncio.gather(adapter.poll([job]), *calls, return_exceptions=True)
    for error in (seen[job.name], *errors):
        assert isinstance(error, UnknownError)
        assert "no answer in 0.2s" in str(error)


@pytest.mark.slow
async def test_a_job_is_absent_only_if_a_search_for_it_agrees(site):
    job = site.existing()
    site.forget(job.id)
    site.fault("find", "garble")
    assert await site.states(job) == ["unknown"]
    assert await site.states(job) == ["absent"]


@pytest.mark.slow
@only("dlc")
async def test_a_file_that_is_not_found_is_not_a_job_that_is_not_found(site):
    job = site.existing()
    Path(site.settings["dlcConfigPath"]).unlink()
    assert await site.states(job) == ["unknown"]


@pytest.mark.slow
async def test_find_compares_whole_names_in_any_state(site):
    job = site.job("ef-a-1", taskId=None) if site.kind == "rjob" else site.job("ef-a-1")
    site.add("ef-a-10", "Running")
    assert await site.adapter().find(job) is None
    job_id = site.add("ef-a-1", "Failed")
    site.add("ef-a-11", "Running")
    assert await site.adapter().find(job) == job_id


@pytest.mark.slow
@only("dlc", "volc")
async def test_a_full_page_of_near_matches_does_not_show_that_there_is_no_job(site):
    job = site.existing()
    for n in range(100):
        site.add(f"{job.name}{n}", "Running")
    with pytest.raises(UnknownError, match="too many jobs"):
        await site.adapter().find(job)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "error", "lasting"),
    [("fail", SubmitError, False), ("refuse", SubmitError, True), ("garble", UnknownError, None)],
)
async def test_only_a_plain_no_is_a_refused_submission(site, fault, error, lasting):
    site.fault("submit", fault)
    with pytest.raises(error) as caught:
        await site.submit()
    assert getattr(caught.value, "lasting", None) is lasting
    assert site.jobs() == []


@pytest.mark.slow
async def test_a_job_whose_receipt_is_garbled_is_found(site):
    site.fault("submit", "garble-after")
    job, adapter = site.job(), site.adapter()
    if site.kind == "rjob":
        found = await adapter.submit(job)
    else:
        with pytest.raises(UnknownError):
            await adapter.submit(job)
        found = await adapter.find(job)
    assert [found] == [each["id"] for each in site.jobs()]


@pytest.mark.slow
async def test_a_job_whose_receipt_never_comes_is_found(site):
    site.fault("submit", "hang-after")
    submitting = asyncio.create_task(site.submit())
    await asyncio.to_thread(
        site.wait, lambda: any(job["state"] == "Running" or not job["live"] for job in site.jobs())
    )
    assert not submitting.done()
    assert await site.adapter().find(site.job()) == site.jobs()[0]["id"]
    site.close()
    with pytest.raises(UnknownError):
        await submitting


@pytest.mark.slow
@only("rjob")
def test_a_stand_in_can_kill_its_caller_once_the_job_exists(site):
    site.fault("submit", "kill-caller-after")
    caller = "import subprocess; subprocess.run('rjob submit --metadata-name=a -- true'.split())"
    assert subprocess.run([sys.executable, "-S", "-c", caller], check=False).returncode == -9
    site.finish()
    assert [job["state"] for job in site.jobs()] == ["Succeeded"]


@pytest.mark.slow
async def test_cancel_ends_the_process_and_passes_over_jobs_that_are_over(site):
    job = await site.submit(script="sleep 600")
    over, gone = site.existing("ef-a-2", "Failed"), site.existing("ef-a-3")
    site.forget(gone.id)
    site.wait(lambda: "pids" in site.jobs()[0])
    await site.adapter().cancel([gone, over, job])
    site.finish()
    assert await site.states(job, over) == ["stopped", "failed"]
    assert not psutil.pid_exists(site.jobs()[0]["pids"][0])


@pytest.mark.slow
async def test_a_cancel_that_fails_says_so_and_spares_no_other_job(site):
    jobs = site.existing("ef-a-1"), site.existing("ef-a-2")
    site.fault("cancel", "fail")
    with pytest.raises(UnknownError, match="ServiceUnavailable"):
        await site.adapter().cancel(jobs)
    assert sorted(await site.states(*jobs)) == ["running", "stopped"]


@pytest.mark.slow
async def test_closing_a_stand_in_ends_its_jobs(site):
    await site.submit(script="trap '' TERM; sleep 600")
    site.wait(lambda: "pids" in site.jobs()[0])
    site.close()
    assert not psutil.pid_exists(site.jobs()[0]["pids"][0])


@pytest.mark.slow
async def test_a_flag_that_the_command_lacks_is_a_lasting_refusal(site):
    commands = {"submit": [*KINDS[site.kind][0].COMMANDS["submit"], "--colour=red"]}
    with pytest.raises(SubmitError, match="unknown flag: --colour") as caught:
        await site.adapter(commands=commands).submit(site.job())
    assert caught.value.lasting


@only("dlc")
async def test_dlc_is_sent_every_setting(site):
    job = await site.submit(
        gpus=2,
        workspaceId=268,
        resourceId=AWKWARD,
        workerImage="-image",
        dataSources=["d-1", "d-2"],
        priority=9,
        preemptible=True,
        workerCpu=4,
        workerMemory=30,
    )
    assert site.jobs()[0]["argv"][3:] == [
        *("--workers=1", f"--config={site.settings['dlcConfigPath']}", "--name=ef-a-1"),
        *(f"--command=bash {job.script}", "--workspace_id=268", f"--resource_id={AWKWARD}", "--priority=9"),
        *("--worker_image=-image", "--worker_gpu=2", "--worker_cpu=4", "--worker_memory=30Gi"),
        *("--data_sources=d-1,d-2", "--enable_priority_preemption=true"),
    ]


@only("volc")
async def test_volc_is_sent_every_setting_and_a_private_copy_of_the_yaml(site):
    flavors = [
        {"gpus": 8, "flavor": "big"},
        {"gpus": 4, "flavor": "-a: 'b' #c"},
        {"gpus": 0, "flavor": "cpu"},
    ]
    copy = site.job().folder / "volc.yaml"
    copy.touch(0o644)
    job = await site.submit(gpus=3, queueName=AWKWARD, preemptible=True, priority=6, flavors=flavors)
    assert site.jobs()[0]["argv"][3:] == [
        *(f"--conf={copy}", "--task_name=ef-a-1", f"--entrypoint=bash {job.script}"),
        *(f"--resource_queue_name={AWKWARD}", "--preemptible=true", "--priority=6"),
    ]
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert yaml.safe_load(copy.read_text())["TaskRoleSpecs"][0]["Flavor"] == "-a: 'b' #c"


@only("rjob")
async def test_rjob_is_sent_every_setting(site):
    job = await site.submit(
        script='echo >> "$0.ran"',
        taskId="My Exp_1",
        image=AWKWARD,
        mount=["-a:/a", "b c:/b"],
        chargedGroup="g",
        privateMachine="group",
        replicas=2,
        hostNetwork=False,
        cpu=2,
        memory=900,
        extraArgs=["--priority", "9\n"],
    )
    assert site.jobs()[0]["argv"][2:] == [
        *("--metadata-name=ef-a-1-my-exp-1", "--cpu=2", "--memory=900", f"--image={AWKWARD}"),
        *("--charged-group=g", "--private-machine=group", "--host-network=false", "--mount=-a:/a"),
        *("--mount=b c:/b", "-P", "2", "--priority", "9\n", "--", "bash", str(job.script)),
    ]
    site.finish()
    assert (job.folder / "job.sh.ran").read_text() == "\n\n"
    with pytest.raises(UnknownError, match="already exists"):
        await site.adapter().submit(job)


@pytest.mark.parametrize(
    ("gpus", "of_dlc", "flavor", "of_rjob"),
    [
        (0, (12, 192), "ml.r3i.2xlarge", (16, 160000)),
        (1, (12, 192), "ml.pni2l.3xlarge", (16, 160000)),
        (2, (16, 256), "ml.pni2l.7xlarge", (32, 320000)),
        (3, (24, 384), "ml.pni2l.14xlarge", (48, 480000)),
        (5, (40, 640), "ml.pni2l.28xlarge", (80, 800000)),
    ],
)
def test_resources_follow_the_gpus(gpus, of_dlc, flavor, of_rjob):
    job = Job("a", "a", Path("/a"), gpus, DLCSettings())
    assert {f"--worker_cpu={of_dlc[0]}", f"--worker_memory={of_dlc[1]}Gi"} <= set(dlc.submit_options(job))
    assert volc.choose_flavor(VOLCSettings(), gpus) == flavor
    options = rjob.submit_options(replace(job, settings=RJOBSettings(cpu=1 if gpus else None)))
    assert options[:-3] == [f"--gpu={gpus}", f"--cpu={of_rjob[0]}", f"--memory={of_rjob[1]}"][not gpus :]


def test_the_copy_of_the_yaml_changes_nothing_but_the_workers_flavor():
    text = """\
Envs: [{Name: A, Value: 012}, {Name: B, Value: on}, {Name: C, Value: "12:30 名"}]
TaskRoleSpecs:
  - &role {RoleName: worker, Flavor: small}
  - {<<: *role, RoleName: ps}
"""
    copy = volc.with_flavor(text.encode(), "large")
    assert copy.splitlines()[0] == text.splitlines()[0]
    assert [role["Flavor"] for role in yaml.safe_load(copy)["TaskRoleSpecs"]] == ["large", "small"]


def test_check_passes_the_least_settings_and_misses_the_executable(site):
    site.adapter().check(site.chosen(), 8)
    assert site.calls() == []
    with pytest.raises(InvalidInputError, match="no-such-command is not on PATH"):
        site.adapter(executable="no-such-command").check(site.chosen(), 0)


@pytest.mark.parametrize(
    ("site", "more", "words"),
    [
        ("dlc", {"workspaceId": None}, "dlc.workspaceId: required"),
        ("dlc", {"workerImage": None}, "dlc.workerImage: required"),
        ("dlc", {"dlcConfigPath": "/no/such"}, "dlc.dlcConfigPath: /no/such cannot be read"),
        ("dlc", {"dataSources": ["a,b"]}, "dlc.dataSources: write 'a,b' as a list"),
        ("volc", {"queueName": None}, "volc.queueName: required"),
        ("volc", {"volcanoConfigPath": None}, "volc.volcanoConfigPath: required"),
        ("volc", {"volcanoConfigPath": "/no/such"}, "volc.volcanoConfigPath: /no/such is not a file"),
        ("volc", {"flavors": [{"gpus": 1, "flavor": "a"}]}, "volc.flavors: none has 2 GPUs"),
        ("rjob", {"extraArgs": ["--", "id"]}, "rjob.extraArgs: remove '--'"),
        ("rjob", {"extraArgs": ["--name=mine"]}, "rjob.extraArgs: remove '--name=mine'"),
    ],
    indirect=["site"],
)
def test_check_names_the_field(site, more, words):
    with pytest.raises(InvalidInputError, match=f"^{re.escape(words)}"):
        site.adapter().check(site.chosen(**more), 2)


@only("volc")
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"a: 1\nkey: hush: [", "is not valid YAML at line 2"),
        (b"\xff\x00\xff", "is not valid YAML"),
        (b"- " * 5000, "is not valid YAML"),
        (b"#" * (2**20 + 1), "has more than"),
        (b"", "has no worker role"),
        (b"TaskRoleSpecs: worker", "has no worker role"),
        (b"TaskRoleSpecs: [worker, {RoleName: ps}]", "has no worker role"),
    ],
    ids=["syntax", "binary", "deep", "large", "empty", "no list", "other roles"],
)
async def test_a_wrong_yaml_is_refused_without_being_quoted(site, text, words):
    Path(site.settings["volcanoConfigPath"]).write_bytes(text)
    with pytest.raises(InvalidInputError, match=rf"^volc\.volcanoConfigPath: .* {words}") as caught:
        site.adapter().check(site.chosen(), 0)
    assert "hush" not in str(caught.value)
    with pytest.raises(SubmitError, match=words) as refused:
        await site.submit()
    assert refused.value.lasting


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.sampled_from(range(59)), st.text("aZ9-_ .名'$", min_size=1, max_size=80))
def test_rjobs_names_are_valid_and_keep_attempts_apart(length, task_id):
    start = "ef-" + ("ab-" * 20)[:length]
    names = {rjob.job_name(Job(start + n, "ef-", Path("/a"), 0, RJOBSettings(task_id=task_id))) for n in "12"}
    assert len(names) == 2
    for name in names:
        assert re.fullmatch(r"ef-[a-z0-9-]{0,59}[a-z0-9]", name)
        assert re.sub("[^a-z0-9]", "", task_id.lower())[:12] in name.replace("-", "")


TABLE = "+--+\n| Name | JobId | JobStatus |\n+--+\n| a | dlc-2021-x | Running |\n+--+\n"
DETAIL = '[FAILED] x\n{\n "Pods": [\n  {"Status": "Failed"}],\n "Status": "Running"}\n'
GOOD = [
    (lambda said: dlc.read_submission(said, "a"), '{"a": "| dlcno |"}\n+-+\n| JobId |\n| dlc-2021-x | r |\n'),
    (dlc.DLC.read_listing, f"/bin/bash: warning\n{TABLE}"),
    (lambda said: dlc.DLC.read_status(said, "i"), DETAIL),
    (lambda said: volc.read_submission(said, "a"), "创建任务成功，task_id=t-20260101000000-abcde\n\n"),
    (volc.VOLC.read_listing, '[1] news\n[{"JobId":"i","JobName":"a","Status":"Running"}]\n'),
    (lambda said: volc.VOLC.read_status(said, "i"), '[提示] {x}\n[{"Status":"SuccessHolding"}]\n'),
    (lambda said: rjob.read_submission(said, "a"), f"{INFO} created rjob_name: a-12\n"),
    (
        lambda said: rjob.RJOB.read_status(said, "i"),
        f"{INFO} rjob i (showname=a): Running\n{INFO}   failed: 0\n",
    ),
]


def outcome(read, said):
    try:
        return read(said)
    except (UnknownError, SubmitError) as error:
        return type(error)


def test_the_replies_that_the_vendors_are_known_to_give_are_read():
    assert [read(reply(text)) for read, text in GOOD] == [
        "dlc-2021-x",
        [("dlc-2021-x", "a", "Running", "")],
        ("i", "", "Running", ""),
        "t-20260101000000-abcde",
        [("i", "a", "Running", "")],
        ("i", "", "SuccessHolding", ""),
        "a-12",
        ("i", "a", "Running", ""),
    ]


@pytest.mark.parametrize(("read", "text"), GOOD, ids=range(len(GOOD)))
def test_a_reply_that_is_cut_within_a_line_never_says_something_else(read, text):
    # rjob's submission gives None where it is in doubt, and the job is then looked for.
    doubt = None if "created" in text else UnknownError
    # A table that ends below its heading is an empty one.
    cuts = [text[:end] for end in range(1, len(text)) if not text[:end].rstrip().endswith("|\n+--+")]
    assert [cut for cut in cuts if outcome(read, reply(cut)) not in (read(reply(text)), doubt)] == []


PIECES = st.sampled_from(sorted({piece for _, text in GOOD for piece in re.split(r"(\W)", text)}))
TEXTS = st.sampled_from([text for _, text in GOOD])
NOISE = st.lists(PIECES | st.text(max_size=4), max_size=12).map("".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(TEXTS, st.integers(0, 90), st.integers(0, 9), NOISE, st.sampled_from([0, 0, 0, 1, -9]))
def test_any_text_is_read_or_unknown(text, start, length, noise, code):
    said = reply(text[:start] + noise + text[start + length :], code)
    for read, _ in GOOD:
        found = outcome(read, said)
        if isinstance(found, str):
            assert re.fullmatch(r"\w[\w-]*", found)
        elif isinstance(found, list | tuple):
            assert code == 0
            assert all(isinstance(word, str) for entry in found for word in entry)


@pytest.mark.parametrize(
    "text",
    ["[" * 100_000, f"[{'9' * 5000}]", "null", "{}", '{"Status": 3}', '[{"Status": null}]', "[[]]", "Failed"],
    ids=lambda text: text[:20],
)
def test_json_of_another_shape_is_unknown(text):
    readers = [GOOD[n][0] for n in (1, 2, 4, 5, 7)]
    assert {outcome(read, reply(f"{text}\n")) for read in readers} == {UnknownError}


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (reply("[FAILED] code: 400, InvalidParameter\n"), SubmitError),
        (reply('{"UserCommand": "/timeout/job.sh"}\n', 1, "Error: quota exceeded"), SubmitError),
        (reply("", 1, "Error: ef-timeout-1 is invalid"), SubmitError),
        (reply("", 1, "Error: Post: context deadline exceeded"), UnknownError),
        (reply("", 1, "Error: code: 504, try again"), UnknownError),
        (reply("", -9, "Error: invalid"), UnknownError),
        (reply("", 1), UnknownError),
    ],
)
def test_a_submission_that_may_have_arrived_is_unknown(said, expected):
    for module in (dlc, volc, rjob):
        assert (
            outcome(lambda each, module=module: module.read_submission(each, "ef-timeout-1"), said)
            is expected
        )


def test_rjob_reads_its_own_summary_and_no_other_line():
    text = f"""\
{INFO} rjob failed-10 (showname=x): Failed): Stopped
{INFO} rjob failed-1: Running
{INFO}   |- rjob failed-1: Failed
"""
    assert rjob.RJOB.read_status(reply(text), "failed-1").state == "Running"
    assert rjob.RJOB.read_status(reply(err=text), "failed-10").state == "Stopped"
    assert rjob.RJOB.read_status(reply(text), "failed") is None


@pytest.mark.slow
@only("dlc")
async def test_dlc_gives_its_reason_where_there_is_no_log(site):
    job = await site.submit(script="exit 7")
    site.finish()
    site.fault("log", "fail")
    assert await site.adapter().log(job) == "master-0 exited with 7"
    assert await site.adapter().poll([job]) == {
        job.name: JobReport("failed", "its job failed (master-0 exited with 7)")
    }


def test_the_docs_give_every_command_as_it_is_sent():
    page = (Path(__file__).parents[2] / "docs/vendors.md").read_text()
    commands = [item for module in (dlc, volc, rjob) for item in module.COMMANDS.items()]
    assert re.findall(r"^\| `(\w+)` \| `((?:dlc|volc|rjob) [^`]+)`", page, re.M) == [
        (name, " ".join(words)) for name, words in commands
    ]
