"""The plugin's command line, which completion reads too."""

import argparse

from evalfleet.cli import add_board_flags
from evalfleet_api import __version__

# These go to kubectl as they are.
CONNECTION_FLAGS = {
    "--kubeconfig": "the kubeconfig file to use",
    "--context": "the kubeconfig's context to use",
    "--cluster": "the kubeconfig's cluster to use",
    "--user": "the kubeconfig's user to use",
    "--as": "the user to impersonate",
    "--request-timeout": "how long to wait for the server, such as 10s",
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kubectl board",
        description="Show every task of EvalRuns, and why one is not moving.",
        allow_abbrev=False,
    )
    parser.add_argument("run", nargs="?", metavar="RUN", help="an EvalRun; default: all in the namespace")
    parser.add_argument("-n", "--namespace", help="default: the context's")
    parser.add_argument("-A", "--all-namespaces", action="store_true", help="the runs of every namespace")
    parser.add_argument("-l", "--selector", help="the runs with these labels, as in team=a,tier!=b")
    add_board_flags(parser)
    parser.add_argument(
        "--logs",
        metavar="TASK",
        help="print a task's log without its state records: name its row, its pod or its EvalTask",
    )
    parser.add_argument("-f", "--follow", action="store_true", help="with --logs, go on printing")
    for flag, words in CONNECTION_FLAGS.items():
        parser.add_argument(flag, dest=flag, metavar="VALUE", help=words)
    parser.add_argument("--version", action="version", version=f"evalfleet {__version__}")
    return parser


def connection_flags(arguments: argparse.Namespace) -> list[str]:
    values = vars(arguments)
    return [f"{flag}={values[flag]}" for flag in CONNECTION_FLAGS if values[flag] is not None]
