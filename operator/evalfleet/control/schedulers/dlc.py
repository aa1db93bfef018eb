"""Alibaba Cloud's PAI-DLC, through the dlc command."""

import os
import re

from evalfleet.control.schedulers import replies
from evalfleet.control.schedulers.base import Entry, Job, JobState, UnknownError
from evalfleet.control.schedulers.commands import Reply, as_options
from evalfleet.control.schedulers.vendor import PAGE_SIZE, Vendor, entry_command
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schedulers import DLCSettings

POLL_SECONDS = 10
_LIST = ["dlc", "get", "job", "--workspace_id={workspace}", f"--page_size={PAGE_SIZE}"]
COMMANDS = {
    "submit": ["dlc", "submit", "pytorchjob", "--workers=1"],
    "find": [*_LIST, "--display_name={name}"],
    "list": [*_LIST, "--display_name={family}", "--page_num={page}"],
    "status": ["dlc", "get", "job", "{id}"],
    # Without --force, the command prompts for confirmation.
    "cancel": ["dlc", "stop", "job", "{id}", "--force"],
    "log": ["dlc", "logs", "{id}", "{id}-master-0", "--max_events_num=200"],
}

_STATES: dict[str, JobState] = {
    **dict.fromkeys(["Creating", "Queuing", "Bidding", "EnvPreparing", "SanityChecking"], "queued"),
    "Restarting": "queued",
    "Running": "running",
    "Stopping": "stopping",
    # Reserving means that the job is over, and its machine is kept for a while.
    **dict.fromkeys(["Succeeded", "SucceededReserving"], "succeeded"),
    **dict.fromkeys(["Failed", "FailedReserving"], "failed"),
    "Stopped": "stopped",
}
_ID_CELL = re.compile(r"^\|[ \t]*(dlc[a-z0-9-]{1,120})[ \t]*\|", re.M)


class DLC(Vendor[DLCSettings]):
    block = "dlc"
    states = _STATES
    blocked = ("queuing", "bidding")

    def check(self, settings: DLCSettings, gpus: int) -> None:
        self._require(workspaceId=settings.workspace_id, workerImage=settings.worker_image)
        if (path := settings.dlc_config_path) and not os.access(path, os.R_OK):
            raise InvalidInputError(f"dlc.dlcConfigPath: {path} cannot be read; `dlc config` writes it")
        for source in settings.data_sources or ():
            if "," in source:
                raise InvalidInputError(f"dlc.dataSources: write {source!r} as a list, one id to an item")

    async def submit(self, job: Job[DLCSettings]) -> str:
        return read_submission(await self._call("submit", job, *submit_options(job)), job.name)

    async def log(self, job: Job[DLCSettings]) -> str:
        """Appends DLC's reason, which is the only information about a job whose pod never started."""
        entry = await self._ask(job)
        reason = entry.reason if isinstance(entry, Entry) else ""
        try:
            return f"{await super().log(job)}\n{reason}".strip()
        except UnknownError:
            if not reason:
                raise
            return reason

    @staticmethod
    def read_listing(reply: Reply) -> list[Entry]:
        if replies.failed(reply):
            raise replies.unreadable(reply)
        # A row with no id holds the rest of a long cell.
        return [Entry(*row) for row in replies.read_table(reply, "JobId", "Name", "JobStatus") if row[0]]

    @staticmethod
    def read_status(reply: Reply, job_id: str) -> Entry | None:
        try:
            found = replies.read_json(reply)
        except UnknownError:
            if replies.says_missing(reply):
                return None
            raise
        match found:
            case {"Status": str(state)} if found.get("JobId", job_id) == job_id:
                reason = found.get("ReasonMessage") or found.get("ReasonCode") or ""
                return Entry(job_id, str(found.get("DisplayName", "")), state, str(reason))
        raise replies.unreadable(reply)

    def _values(self, settings: DLCSettings) -> dict[str, str]:
        return {"workspace": settings.workspace_id or ""}

    def _options(self, settings: DLCSettings) -> list[str]:
        return as_options({"config": settings.dlc_config_path})

    def _took_cancel(self, reply: Reply) -> bool:
        return not replies.failed(reply) and "[OK]" in reply.out + reply.err


def submit_options(job: Job[DLCSettings]) -> list[str]:
    settings = job.settings
    return as_options(
        {
            "name": job.name,
            "command": entry_command(job),
            "workspace_id": settings.workspace_id,
            "resource_id": settings.resource_id,
            "priority": settings.priority,
            "worker_image": settings.worker_image,
            "worker_gpu": job.gpus,
            "worker_cpu": settings.worker_cpu or max(8 * job.gpus, 12),
            "worker_memory": f"{settings.worker_memory or max(128 * job.gpus, 192)}Gi",
            "data_sources": ",".join(settings.data_sources or ()) or None,
            "enable_priority_preemption": settings.preemptible,
        }
    )


def read_submission(reply: Reply, name: str) -> str:
    """The id is in a table after an echo of the request. An id proves that the job exists, even on error."""
    ids = set(_ID_CELL.findall(f"{reply.out}\n{reply.err}"))
    if len(ids) != 1:
        raise replies.refusal(reply, name)
    return str(ids.pop())
