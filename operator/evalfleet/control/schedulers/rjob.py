"""The rjob scheduler, which uses a job's name as its id."""

import hashlib
import re
from itertools import pairwise

from evalfleet.control.schedulers import replies
from evalfleet.control.schedulers.base import Entry, Job, JobState, UnknownError
from evalfleet.control.schedulers.commands import Reply, as_options
from evalfleet.control.schedulers.vendor import Vendor
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schedulers import RJOBSettings

POLL_SECONDS = 15
COMMANDS = {
    "submit": ["rjob", "submit", "--metadata-name={name}"],
    "find": ["rjob", "list", "{name}"],
    "list": ["rjob", "list"],
    "status": ["rjob", "get", "{id}"],
    "cancel": ["rjob", "stop", "{id}"],
    "log": ["rjob", "logs", "job", "{id}", "-n", "200"],
}

# rjob's state Unknown is left out on purpose, so that it stays unknown.
_STATES: dict[str, JobState] = {
    **dict.fromkeys(["Submitted", "Inqueue", "Queued", "Pending", "Starting"], "queued"),
    **dict.fromkeys(["Restarting", "Suspended"], "queued"),
    "Running": "running",
    **dict.fromkeys(["Stopping", "Killing"], "stopping"),
    "Succeeded": "succeeded",
    "Failed": "failed",
    **dict.fromkeys(["Stopped", "Cancelled"], "stopped"),
    "Timeout": "timeout",
}
_CPUS_PER_GPU = 16
_MEMORY_PER_GPU = 160_000
_MAX_NAME = 63
_MAX_TASK_ID = 24
_STAMP = r"\d\d-\d\d \d\d:\d\d:\d\d \[[A-Z]+\]"
_SUMMARY = re.compile(rf"(?:{_STAMP} )?rjob ({replies.ID})(?: \(showname=(.*)\))?: (\w+)\s*")
_SUMMARY_START = re.compile(rf"(?:{_STAMP} )?rjob \S+(?: \(|:)")


class RJOB(Vendor[RJOBSettings]):
    block = "rjob"
    states = _STATES
    blocked = ("inqueue", "queued", "pending", "suspended")
    paged = False

    def check(self, settings: RJOBSettings, gpus: int) -> None:
        self._require()
        for word in settings.extra_args or ():
            if word == "--" or word.partition("=")[0] in ("--name", "--metadata-name"):
                raise InvalidInputError(
                    f"rjob.extraArgs: remove {word!r}; evalfleet gives the job its name and its command"
                )

    async def submit(self, job: Job[RJOBSettings]) -> str:
        reply = await self._call("submit", job, *submit_options(job))
        # Some releases do not print the job's name, and an exit code of 0 proves nothing.
        job_id = read_submission(reply, job_name(job)) or await self.find(job)
        if job_id is None:
            raise UnknownError(f"the job is not listed after {reply.words}")
        return job_id

    @staticmethod
    def read_listing(reply: Reply) -> list[Entry]:
        """Reads only summary lines. The detail lines always contain `succeeded` and `failed`, as counts."""
        streams = (reply.out, reply.err)
        if replies.failed(reply) or any(text and not text.endswith("\n") for text in streams):
            raise replies.unreadable(reply)
        lines = [line for text in streams for line in text.split("\n") if line.strip()]
        summaries = [_SUMMARY.fullmatch(line) for line in lines if _SUMMARY_START.match(line)]
        # An empty listing has no summary, so other output is accepted only if it ends with an rjob log line.
        if not all(summaries) or (lines and not summaries and not _ends_as_log(reply)):
            raise replies.unreadable(reply)
        return [Entry(found[1], found[2] or found[1], found[3]) for found in summaries if found]

    @staticmethod
    def read_status(reply: Reply, job_id: str) -> Entry | None:
        if replies.says_missing(reply):
            return None
        return next((entry for entry in RJOB.read_listing(reply) if entry.id == job_id), None)

    def _name(self, job: Job[RJOBSettings]) -> str:
        return job_name(job)

    def _options(self, settings: RJOBSettings) -> list[str]:
        """Passes on --namespace, since a job is visible only in the namespace it was submitted to."""
        namespace = None
        for word, following in pairwise([*(settings.extra_args or ()), ""]):
            name, equals, value = word.partition("=")
            if name == "--namespace":
                namespace = value if equals else following
        return as_options({"namespace": namespace})


def job_name(job: Job[RJOBSettings]) -> str:
    words = re.findall("[a-z0-9]+", (job.settings.task_id or "").lower())
    label = "-".join(words)[:_MAX_TASK_ID].rstrip("-")
    if not label:
        return job.name
    if len(whole := f"{job.name}-{label}") <= _MAX_NAME:
        return whole
    # The digest replaces the part that is cut off, which may be all that tells two attempts apart.
    end = f"-{hashlib.sha256(job.name.encode()).hexdigest()[:10]}-{label}"
    return job.name[: _MAX_NAME - len(end)].rstrip("-") + end


def submit_options(job: Job[RJOBSettings]) -> list[str]:
    settings = job.settings
    chosen = {
        "gpu": job.gpus or None,
        "cpu": _CPUS_PER_GPU * job.gpus or settings.cpu or _CPUS_PER_GPU,
        "memory": _MEMORY_PER_GPU * job.gpus or settings.memory or _MEMORY_PER_GPU,
        "image": settings.image,
        "charged-group": settings.charged_group,
        "private-machine": settings.private_machine,
        "host-network": settings.host_network,
    }
    return [
        *as_options(chosen),
        *(f"--mount={mount}" for mount in settings.mount or ()),
        *(("-P", str(settings.replicas)) if settings.replicas else ()),
        *(settings.extra_args or ()),
        *("--", "bash", str(job.script)),
    ]


def read_submission(reply: Reply, name: str) -> str | None:
    """None if the reply has neither an error nor a job's name."""
    if created := re.search(rf"created rjob_name: ({replies.ID})[ \t\r]*\n", reply.out + reply.err):
        return created[1]
    if replies.failed(reply):
        raise replies.refusal(reply, name)
    return None


def _ends_as_log(reply: Reply) -> bool:
    last = (reply.out.strip() or reply.err.strip()).rpartition("\n")[2]
    return re.match(_STAMP, last) is not None
