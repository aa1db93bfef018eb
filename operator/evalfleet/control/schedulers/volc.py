"""Volcano Engine's ML Platform, through the volc command."""

import asyncio
import os
import re
from pathlib import Path

import yaml

from evalfleet.control.schedulers import replies
from evalfleet.control.schedulers.base import Entry, Job, JobState, SubmitError
from evalfleet.control.schedulers.commands import Reply, as_options
from evalfleet.control.schedulers.vendor import PAGE_SIZE, Vendor, entry_command
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schedulers import VOLCSettings
from evalfleet_api.text import count

POLL_SECONDS = 20
# Without --status, volc hides finished jobs. Without --output, it opens an interactive screen.
_LIST = [
    *("volc", "ml_task", "list", "--output=json", f"--limit={PAGE_SIZE}"),
    "--status=Initialized,Queue,Staging,Running,Killing,Success,Failed,Killed",
]
COMMANDS = {
    "submit": ["volc", "ml_task", "submit"],
    "find": [*_LIST, "--name={name}"],
    "list": [*_LIST, "--name={family}", "--offset={offset}"],
    "status": ["volc", "ml_task", "get", "--id={id}", "--output=json", "--format=Status"],
    "cancel": ["volc", "ml_task", "cancel", "--id={id}"],
    "log": ["volc", "ml_task", "logs", "--task={id}", "--instance=worker_0", "--lines=200"],
}
FLAVORS = (
    (0, "ml.r3i.2xlarge"),
    (1, "ml.pni2l.3xlarge"),
    (2, "ml.pni2l.7xlarge"),
    (4, "ml.pni2l.14xlarge"),
    (8, "ml.pni2l.28xlarge"),
)

# The state names of the command and of both generations of the API.
_STATES: dict[str, JobState] = {
    **dict.fromkeys(["Initialized", "Queue", "Staging"], "queued"),
    **dict.fromkeys(["Creating", "Waiting", "Queueing", "Deploying"], "queued"),
    "Running": "running",
    **dict.fromkeys(["Killing", "Stopping"], "stopping"),
    # Holding means that the job is over, and its machine is kept for a while.
    **dict.fromkeys(["Success", "SuccessHolding", "Completed"], "succeeded"),
    **dict.fromkeys(["Failed", "FailedHolding", "Exception"], "failed"),
    **dict.fromkeys(["Killed", "Cancelled", "Stopped"], "stopped"),
}
_MAX_YAML_BYTES = 2**20
_TEXT = "tag:yaml.org,2002:str"


class VOLC(Vendor[VOLCSettings]):
    block = "volc"
    states = _STATES
    blocked = ("queue", "queueing", "waiting")

    def check(self, settings: VOLCSettings, gpus: int) -> None:
        self._require(queueName=settings.queue_name, volcanoConfigPath=settings.volcano_config_path)
        _task_yaml(settings, gpus)

    async def submit(self, job: Job[VOLCSettings]) -> str:
        try:
            copy = await asyncio.to_thread(_write_task_yaml, job)
        except InvalidInputError as error:
            raise SubmitError(str(error), lasting=True) from None
        except OSError as error:
            raise SubmitError(f"{job.folder} cannot be written: {error.strerror}", lasting=None) from None
        return read_submission(await self._call("submit", job, *submit_options(job, copy)), job.name)

    @staticmethod
    def read_listing(reply: Reply) -> list[Entry]:
        rows = replies.read_json(reply)
        if replies.failed(reply) or not isinstance(rows, list):
            raise replies.unreadable(reply)
        entries = []
        for row in rows:
            match row:
                case {"JobId": str(job_id), "JobName": str(name), "Status": str(state)}:
                    entries.append(Entry(job_id, name, state))
                case {"Id": str(job_id), "Name": str(name), "Status": str(state)}:
                    entries.append(Entry(job_id, name, state))
                case _:
                    raise replies.unreadable(reply)
        return entries

    @staticmethod
    def read_status(reply: Reply, job_id: str) -> Entry | None:
        if replies.says_missing(reply):
            return None
        match replies.read_json(reply):
            case [{"Status": str(state)}] | {"Status": str(state)}:
                return Entry(job_id, "", state)
            case [] if not replies.failed(reply):
                return None
        raise replies.unreadable(reply)


def submit_options(job: Job[VOLCSettings], task_yaml: Path) -> list[str]:
    return as_options(
        {
            "conf": str(task_yaml),
            "task_name": job.name,
            "entrypoint": entry_command(job),
            "resource_queue_name": job.settings.queue_name,
            "preemptible": job.settings.preemptible,
            "priority": job.settings.priority,
        }
    )


def choose_flavor(settings: VOLCSettings, gpus: int) -> str:
    table = [(row.gpus, row.flavor) for row in settings.flavors or ()] or FLAVORS
    enough = [row for row in table if row[0] >= gpus]
    if not enough:
        raise InvalidInputError(
            f"volc.flavors: none has {count(gpus, 'GPU')}; add one, or ask for at most {max(table)[0]}"
        )
    return min(enough, key=lambda row: row[0])[1]


def with_flavor(text: bytes, flavor: str) -> str:
    """Edits nodes, since loading the values would turn 012 into 10 and `on` into true. Raises ValueError."""
    try:
        document = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        # Report only the line number, since the parser's message quotes the file, which may hold secrets.
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"is not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None
    specs = _field(document, "TaskRoleSpecs")
    roles = specs.value if isinstance(specs, yaml.SequenceNode) else []
    workers = [
        n for n, role in enumerate(roles) if getattr(_field(role, "RoleName"), "value", "") == "worker"
    ]
    if document is None or not workers:
        raise ValueError("has no worker role; add `RoleName: worker` under TaskRoleSpecs")
    for n in workers:
        # Build a new node, since another role may be a YAML alias of this one.
        fields = [pair for pair in roles[n].value if pair[0].value != "Flavor"]
        fields.append((yaml.ScalarNode(_TEXT, "Flavor"), yaml.ScalarNode(_TEXT, flavor)))
        roles[n] = yaml.MappingNode(roles[n].tag, fields)
    return str(yaml.serialize(document, Dumper=yaml.SafeDumper, allow_unicode=True))


def read_submission(reply: Reply, name: str) -> str:
    # The newline is required, or the id may be truncated. The second form is that of --output=json.
    pattern = rf'task_id=({replies.ID})[ \t\r]*\n|"Id": ?"({replies.ID})"'
    ids = {plain or quoted for plain, quoted in re.findall(pattern, reply.out)}
    if len(ids) != 1:
        raise replies.refusal(reply, name)
    return str(ids.pop())


def _field(node: yaml.Node | None, name: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((value for key, value in pairs if key.value == name), None)


def _task_yaml(settings: VOLCSettings, gpus: int) -> str:
    flavor, path = choose_flavor(settings, gpus), Path(settings.volcano_config_path or "")
    try:
        if not path.is_file():
            raise ValueError("is not a file; `volc ml_task template` writes one to start from")
        if path.stat().st_size > _MAX_YAML_BYTES:
            raise ValueError(f"has more than {_MAX_YAML_BYTES:,} bytes; is this the right file?")
        return with_flavor(path.read_bytes(), flavor)
    except OSError as error:
        raise InvalidInputError(f"volc.volcanoConfigPath: {path} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise InvalidInputError(f"volc.volcanoConfigPath: {path} {error}") from None


def _write_task_yaml(job: Job[VOLCSettings]) -> Path:
    text, copy = _task_yaml(job.settings, job.gpus), job.folder / "volc.yaml"
    # Envs and Storages may hold secrets. The file is recreated, since an existing file keeps its mode.
    copy.unlink(missing_ok=True)
    with os.fdopen(os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(text.encode())
    return copy
