"""Prints a task's log, attempt by attempt, without its state records."""

import re
import sys
from collections.abc import Sequence

from evalfleet.commands.board.view import Board, Row
from evalfleet.control import names
from evalfleet.control.cluster.kubectl import Call, Kubectl, KubectlError, path_of
from evalfleet.control.names import CONTAINER
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.states import MARK
from evalfleet_api.text import printable

_CHOICES_SHOWN = 6


def find_task(boards: Sequence[Board], wanted: str) -> tuple[Board, Row]:
    """Matches a row's name, with or without "Infer", or the name of an EvalTask or one of its pods."""

    def is_named(row: Row) -> bool:
        if row.task and re.fullmatch(rf"{re.escape(row.task)}(-[0-9a-f]{{4}}-\d+(-\w+)?)?", wanted):
            return True
        name, asked = row.name.casefold(), wanted.casefold()
        return not {name, name.partition(" #")[0]}.isdisjoint({asked, f"infer {asked}"})

    found = {row.task or row.name: (board, row) for board in boards for row in board.rows if is_named(row)}
    if not found:
        raise InvalidInputError(f"no row, pod or EvalTask is named {wanted!r}; `-o wide` shows their names")
    if len(found) > 1:
        choices = [f"{row.task or 'not made yet'} ({row.name})" for _, row in found.values()]
        more = ", ..." if len(choices) > _CHOICES_SHOWN else ""
        some = ", ".join(choices[:_CHOICES_SHOWN])
        raise InvalidInputError(f"{wanted!r} fits several tasks; name one: {some}{more}")
    return next(iter(found.values()))


def print_log(kubectl: Kubectl, boards: Sequence[Board], wanted: str, *, follow: bool) -> None:
    board, row = find_task(boards, wanted)
    if row.runner not in (None, "Kubernetes"):
        place = f"{board.directory}/{row.log}" if row.log else f"{board.directory or 'its experiment'}/logs"
        raise KubectlError(f"{row.name} has no pod. Its log is on the bridge's storage, in {place}")
    selector = f"{names.TASK_LABEL}={names.label_value(row.task or '')}"
    with kubectl.start_raw(path_of("pods", board.namespace), labelSelector=selector) as call:
        pods = [pod for pod in call.json()["items"] if pod["status"].get("phase") != "Pending"]
    if not pods:
        stored = f"; its storage has {board.directory}/{row.log}" if row.log else ""
        raise KubectlError(f"{row.name} has no pod with a log ({row.reason or row.status}){stored}")
    pods.sort(key=lambda pod: pod["metadata"]["creationTimestamp"])
    for pod in pods:
        name = pod["metadata"]["name"]
        if len(pods) > 1:
            print(f"==> {name} <==", flush=True)
        flags = [
            f"--namespace={board.namespace}",
            f"--container={CONTAINER}",
            f"--follow={follow and pod is pods[-1]}",
        ]
        try:
            with kubectl.start("logs", *flags, "--", name) as call:
                _copy(call)
        except KubectlError as error:
            # An earlier attempt's node may be gone, which must not hide the later attempts.
            if pod is pods[-1]:
                raise
            print(printable(f"kubectl board: {error}"), file=sys.stderr)


def _copy(call: Call) -> None:
    # Each state record follows an empty line, which is left out with it.
    empty = 0
    for line in call.lines():
        text = line.decode(errors="replace").rstrip("\r\n")
        if text and not text.startswith(MARK):
            print("\n" * empty + printable(text), flush=True)
        empty = 0 if text else empty + 1
