"""The entry point of `kubectl-board`."""

import argparse
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from evalfleet.commands.cli import exit_code
from evalfleet.commands.cli.arguments import connection_flags
from evalfleet.commands.plugin.arguments import build_parser
from evalfleet.commands.plugin.feed import Feed
from evalfleet.control import names
from evalfleet.control.cluster.deep_json import allow_deep_bodies
from evalfleet.control.cluster.kubectl import Body, Kubectl, KubectlError, path_of

if TYPE_CHECKING:
    from evalfleet_api.evalrun import EvalRun
    from evalfleet_api.evaltask import EvalTask


def main(argv: Sequence[str] | None = None) -> int:
    allow_deep_bodies()
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.run:
        arguments.run = arguments.run.rpartition("/")[2]
    if arguments.run and arguments.selector:
        parser.error("name a run or give a selector, not both")
    if arguments.run and arguments.all_namespaces:
        parser.error("a run cannot be found by name in all namespaces; give -n")
    if arguments.follow and not arguments.logs:
        parser.error("--follow goes with --logs; for the board, use --watch")
    if arguments.logs and (arguments.watch or arguments.output):
        parser.error("--logs takes neither --watch nor --output")
    # These signals raise KeyboardInterrupt, so that the watches' kubectl processes are stopped too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    return exit_code("kubectl board", lambda: _run(arguments))


def _run(arguments: argparse.Namespace) -> None:
    kubectl = Kubectl(connection_flags(arguments))
    namespace = None if arguments.all_namespaces else arguments.namespace or kubectl.namespace()
    of_runs, of_tasks = {"labelSelector": arguments.selector or ""}, {}
    if arguments.run:
        # A comma or an equals sign would otherwise be read as part of the selector.
        name = "".join(f"\\{letter}" if letter in "\\,=" else letter for letter in arguments.run)
        of_runs = {"fieldSelector": f"metadata.name={name}"}
        of_tasks = {"labelSelector": f"{names.RUN_LABEL}={names.label_value(arguments.run)}"}
    with (
        Feed(kubectl, path_of("evalruns", namespace), of_runs, _read_run) as runs,
        Feed(kubectl, path_of("evaltasks", namespace), of_tasks, _read_task) as tasks,
    ):
        # Imported only now, while kubectl waits for the server.
        from evalfleet.commands.board.display import show
        from evalfleet.commands.plugin.boards import ClusterBoards
        from evalfleet.commands.plugin.logs import print_log

        runs.wait()
        tasks.wait()
        source = ClusterBoards(runs, tasks)
        where = f"namespace {namespace}" if namespace else "any namespace"
        if arguments.run and not runs.items():
            raise KubectlError(f"there is no run {arguments.run} in {where}; `kubectl board -A` shows all")
        if arguments.logs:
            print_log(kubectl, source.boards(), arguments.logs, follow=arguments.follow)
            return
        if not runs.items():
            print(f"No runs found in {where}.", file=sys.stderr)
        if arguments.watch:
            runs.follow()
            tasks.follow()
        show(source.boards, arguments.output, watch=arguments.watch, until_over=bool(arguments.run))
        if arguments.run and not runs.items():
            raise KubectlError(f"run {arguments.run} was deleted")


def _read_run(body: Body) -> "EvalRun":
    from evalfleet.control.cluster.bodies import read_run

    return read_run(body)


def _read_task(body: Body) -> "EvalTask | None":
    from evalfleet.control.cluster.bodies import read_task

    return read_task(body)
