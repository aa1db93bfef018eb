"""`evalfleet fetch`."""

import argparse
import signal
from pathlib import Path
from urllib.parse import quote

from rich.filesize import decimal

from evalfleet.commands import say
from evalfleet.commands.cli.arguments import connection_flags
from evalfleet.commands.experiments.locations import open_location
from evalfleet.commands.fetch import receiver, sender
from evalfleet.commands.fetch.receiver import require_free, staging
from evalfleet.commands.fetch.transfer import TransferPod, find_job
from evalfleet.control.cluster.bodies import read_run
from evalfleet.control.cluster.kubectl import Kubectl, KubectlError, path_of
from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.evalrun import RERUN_ANNOTATION, EvalRun
from evalfleet_api.storage import is_s3
from evalfleet_api.text import count, printable

_NEEDS = "get on evalruns, list on jobs, get, create and delete on pods, and get and create on pods/exec"
_DIRECT = "pass --direct to read it with this machine's own keys"


def main(arguments: argparse.Namespace) -> None:
    # These signals act as Ctrl-C does, so that the pod and the half-filled folder are removed.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    kubectl = Kubectl(connection_flags(arguments), needs=_NEEDS)
    run = _find_run(kubectl, arguments.namespace or kubectl.namespace(), arguments.run.rpartition("/")[2])
    name, experiment = run.metadata.name, _experiment_of(run)
    target = Path(arguments.work_dir or Path("outputs", name), experiment)
    require_free(target, overwrite=arguments.overwrite)
    if not run.status.finished:
        say(f"Warning: run {name} has not finished, so this is what it has so far.")
    bring = _directly if arguments.direct else _through_a_pod
    sizes = bring(kubectl, run, target, arguments)
    say(f"Fetched {count(len(sizes), 'file')}, {decimal(sum(sizes))}.")
    print(printable(str(target)))


def _find_run(kubectl: Kubectl, namespace: str, name: str) -> EvalRun:
    with kubectl.start_raw(f"{path_of('evalruns', namespace)}/{quote(name, safe='')}") as call:
        try:
            return read_run(call.json())
        except KubectlError as error:
            if "(NotFound)" not in str(error):
                raise
    raise InvalidInputError(f"there is no run {name} in namespace {namespace}; `kubectl board -A` shows all")


def _experiment_of(run: EvalRun) -> str:
    name = run.status.experiment
    if not name:
        raise PermanentError(
            f"run {run.metadata.name} has no files yet ({run.status.message or 'it has not begun'})"
        )
    if "/" in name or name.startswith((".", "-")):
        raise PermanentError(f"run {run.metadata.name} names {name!r} as its experiment, which is no name")
    return name


def _through_a_pod(kubectl: Kubectl, run: EvalRun, target: Path, arguments: argparse.Namespace) -> list[int]:
    job = find_job(kubectl, run.metadata)
    if job is None:
        raise PermanentError(why_no_pod(run))
    pod = TransferPod(kubectl, run.metadata)
    with (
        pod.running(job, arguments.timeout),
        staging(target, overwrite=arguments.overwrite) as folder,
        pod.stream(target.name, everything=arguments.all) as stream,
    ):
        return receiver.save(receiver.unpack(stream), folder)


def _directly(_: Kubectl, run: EvalRun, target: Path, arguments: argparse.Namespace) -> list[int]:
    storage = run.spec and run.spec.storage
    if not (storage and storage.work_dir and is_s3(storage.work_dir)):
        raise InvalidInputError(
            f"run {run.metadata.name} keeps its files in no s3:// address; remove --direct"
        )
    experiment = open_location(storage.work_dir, storage.s3).child(target.name)
    with staging(target, overwrite=arguments.overwrite) as folder:
        return receiver.save(sender.files(experiment, everything=arguments.all), folder)


def why_no_pod(run: EvalRun) -> str:
    name, directory = run.metadata.name, run.status.directory or ""
    if is_s3(directory):
        return f"run {name} has no Job whose pod could reach {directory}; {_DIRECT}"
    if run.spec and run.spec.infer_runner.bridge and (bridge := run.spec.eval_runner.bridge):
        return f"run {name} has no pods; copy {directory} from the root of bridge {bridge}, as with rsync"
    return (
        f"run {name} has no Job left whose pod could reach its claim; to get one, which asks only what is "
        f"unanswered, run `kubectl annotate --overwrite evalrun {name} {RERUN_ANNOTATION}=$(date +%s)`"
    )
