"""The `evalfleet` command. A subcommand's code is imported only when it is chosen."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from importlib import import_module
from keyword import iskeyword
from pathlib import Path

from evalfleet.cli.connection import add_connection_flags
from evalfleet.cli.values import address, namespaced_name, positive_number
from evalfleet.logs import LOG_FORMATS, LOG_LEVELS
from evalfleet_api import __version__
from evalfleet_api.errors import InvalidInputError, PermanentError, StoreRefusedError
from evalfleet_api.text import printable

MODES = {"all": "All", "infer": "Infer", "eval": "Eval", "viz": "Summarize"}
BOARD_FORMATS = ("wide", "json", "yaml")


class Exit(IntEnum):
    COMPLETE = 0
    FAILED = 1
    INVALID = 2
    GATE_FAILED = 3


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="evalfleet", description="Evaluate language models on Kubernetes or a laptop, from one manifest."
    )
    parser.add_argument("--version", action="version", version=f"evalfleet {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    run = commands.add_parser(
        "run",
        help="run a manifest on this machine or its scheduler, with no cluster",
        description="Run a manifest on this machine or its scheduler, with no cluster.",
        epilog="Exit codes: 0 complete, 1 failed or incomplete, 2 invalid input, 3 a gate failed.",
    )
    run.add_argument(
        "file", type=Path, nargs="?", metavar="FILE", help="a manifest, or an OpenCompass configuration (.py)"
    )
    run.add_argument("--models", nargs="+", metavar="MODEL", help="in place of FILE: Hub ids or folders")
    run.add_argument("--datasets", nargs="+", metavar="DATASET", help="with --models: benchmarks or files")
    run.add_argument(
        "-w", "--work-dir", metavar="DIR", help="a folder or s3://bucket/prefix, in place of storage.workDir"
    )
    run.add_argument(
        "-r",
        "--reuse",
        nargs="?",
        const="latest",
        metavar="NAME",
        help="continue this experiment, or with no name the latest; only what is missing runs",
    )
    run.add_argument(
        "-m",
        "--mode",
        choices=MODES,
        help="infer only asks the models, eval grades and summarises, viz only summarises",
    )
    run.add_argument(
        "--debug",
        action="store_true",
        help="run the tasks one by one, and show their logs instead of the board",
    )
    run.add_argument(
        "--dry-run",
        action="store_true",
        help="show the tasks, the prompts and what is reused, and write nothing",
    )
    run.add_argument(
        "-sp", "--station-path", metavar="DIR", help="publish the answers to this result station"
    )
    run.add_argument("--read-from-station", action="store_true", help="take the answers that the station has")
    run.add_argument(
        "--station-overwrite", action="store_true", help="replace the station's answers with this run's"
    )
    run.add_argument(
        "-o",
        "--output",
        choices=("table", "json"),
        default="table",
        help="with json, standard output holds the summary and nothing else",
    )
    run.add_argument(
        "--metrics-port",
        type=address,
        metavar="[HOST:]PORT",
        help="serve Prometheus metrics at /metrics; the host is 127.0.0.1 by default",
    )

    _add_runner_flags(run)

    commands.add_parser(
        "import",
        help="print the EvalRun for an OpenCompass configuration",
        description="Print the EvalRun for an OpenCompass configuration, which is read and never executed. "
        "What is not carried over is listed with its line.",
    ).add_argument("config", type=Path, metavar="CONFIG.py", help="the configuration")

    board = commands.add_parser(
        "board",
        help="show the tasks of a local run, while it goes on or afterwards",
        description="Show the tasks of a local run, while it goes on or afterwards.",
    )
    board.add_argument(
        "directory", metavar="DIR", help="an experiment, or a work directory for its latest; may be s3://"
    )
    add_board_flags(board)

    _add_compare_flags(
        commands.add_parser(
            "compare",
            help="test whether two runs or two models differ, row by row",
            description="Pair the rows of A and B, and test whether their scores differ.",
            epilog="Exit codes: 0 compared, whatever the difference; 2 nothing can be paired.",
        )
    )

    _add_fetch_flags(
        commands.add_parser(
            "fetch",
            help="bring a cluster run's results to this machine",
            description="Copy a run's results here from its claim or S3, and print the folder.",
        )
    )

    benchmarks = commands.add_parser(
        "benchmarks", help="list the built-in benchmarks", description="List the built-in benchmarks."
    )
    benchmarks.add_argument("name", nargs="?", metavar="NAME", help="show this one in full")
    benchmarks.add_argument(
        "-o", "--output", choices=("table", "json"), default="table", help="default: table"
    )

    operator = commands.add_parser(
        "operator", help="run EvalRuns on a cluster", description="Run the EvalRuns of a cluster as Jobs."
    )
    operator.add_argument("--task-image", required=True, metavar="IMAGE", help="the image of task pods")
    operator.add_argument(
        "--task-image-pull-policy",
        choices=("Always", "IfNotPresent", "Never"),
        help="when to pull that image",
    )
    operator.add_argument(
        "--kubeconfig", metavar="FILE", help="default: KUBECONFIG, or the pod's own account"
    )
    operator.add_argument("--context", metavar="NAME", help="the kubeconfig's context to use")
    operator.add_argument(
        "--namespace",
        action="append",
        default=[],
        metavar="NAME",
        help="serve this namespace; repeat it for more (default: all)",
    )
    operator.add_argument(
        "--policy", type=Path, metavar="FILE", help="runDefaults and runLimits, as in the chart's values"
    )
    operator.add_argument(
        "--lease",
        type=namespaced_name,
        metavar="NAMESPACE/NAME",
        help="work only while holding this Lease, so that several replicas can run",
    )
    operator.add_argument(
        "--identity", metavar="NAME", help="what it holds the Lease as; no two replicas may share one"
    )
    operator.add_argument("--health-port", type=int, metavar="PORT", help="serve /healthz and /readyz here")
    operator.add_argument(
        "--metrics-port",
        type=address,
        metavar="[HOST:]PORT",
        help="serve Prometheus metrics at /metrics; by default on every address",
    )
    operator.add_argument(
        "--progress-reads-per-second",
        type=positive_number,
        default=10,
        metavar="N",
        help="of all running tasks together; each read costs at most two status writes (default: 10)",
    )

    bridge = commands.add_parser(
        "bridge",
        help="run a cluster's EvalTasks on this host, or through its Slurm, DLC, VOLC or RJOB",
        description="Run the EvalTasks that name this bridge.",
    )
    bridge.add_argument("--config", required=True, type=Path, metavar="FILE", help="the bridge's file")
    bridge.add_argument(
        "--metrics-port",
        type=address,
        metavar="[HOST:]PORT",
        help="serve Prometheus metrics at /metrics; the host is 127.0.0.1 by default",
    )
    for service in (operator, bridge):
        service.add_argument("--log-level", choices=LOG_LEVELS, default="info", help="default: info")
        service.add_argument("--log-format", choices=LOG_FORMATS, default="text", help="default: text")
    return parser


def _add_compare_flags(compare: argparse.ArgumentParser) -> None:
    compare.add_argument(
        "a", metavar="A", help="an experiment, a work directory for its latest, or a results file"
    )
    compare.add_argument("b", nargs="?", metavar="B", help="the same; leave it out for two models of A")
    compare.add_argument("--model-a", metavar="NAME", help="the model of A; default: each that both have")
    compare.add_argument("--model-b", metavar="NAME", help="the model of B")
    compare.add_argument("--dataset", metavar="NAME[/SUBSET]", help="default: each that both have")
    compare.add_argument("--metric", metavar="NAME", help="default: each that both have")
    compare.add_argument(
        "--any-prompt",
        action="store_true",
        help="pair rows by id and right answer alone, to compare two wordings of the same questions",
    )
    compare.add_argument("--all-flips", action="store_true", help="list every row that flipped")
    compare.add_argument(
        "-o", "--output", choices=("table", "json"), default="table", help="json has every row that flipped"
    )


def _add_fetch_flags(fetch: argparse.ArgumentParser) -> None:
    fetch.add_argument("run", metavar="RUN", help="an EvalRun")
    fetch.add_argument("-n", "--namespace", help="default: the context's")
    fetch.add_argument(
        "-w", "--work-dir", type=Path, metavar="DIR", help="where the experiment goes; default: outputs/RUN"
    )
    fetch.add_argument("--all", action="store_true", help="the raw answers and the plans too")
    fetch.add_argument(
        "--overwrite", action="store_true", help="replace the experiment's folder, with all in it"
    )
    fetch.add_argument(
        "--direct", action="store_true", help="read S3 with this machine's keys, and start no pod"
    )
    fetch.add_argument(
        "--timeout",
        type=positive_number,
        default=300,
        metavar="SECONDS",
        help="for the pod to start; default: 300",
    )
    add_connection_flags(fetch)


def _add_runner_flags(run: argparse.ArgumentParser) -> None:
    flags = run.add_argument_group("runner", "These override the manifest, for every stage.")
    kinds = flags.add_mutually_exclusive_group()
    kinds.add_argument("--slurm", action="store_true", help="submit the tasks to Slurm")
    kinds.add_argument("--dlc", action="store_true", help="submit the tasks to PAI-DLC")
    flags.add_argument("-p", "--partition", help="with --slurm")
    flags.add_argument("-q", "--quotatype", help="with --slurm")
    flags.add_argument("--qos", help="with --slurm")
    flags.add_argument(
        "--aliyun-cfg", type=Path, metavar="FILE", help="with --dlc: the dlc settings, in YAML"
    )
    flags.add_argument("--retry", type=int, metavar="N", help="how often a failed task is started again")
    flags.add_argument("--max-num-workers", type=int, metavar="N", help="the most tasks at once")
    flags.add_argument(
        "--max-workers-per-gpu", type=int, metavar="N", help="how many local tasks share a GPU"
    )
    flags.add_argument(
        "--runner-config",
        type=Path,
        metavar="FILE",
        help="this site's commands and defaults for its schedulers",
    )


def add_board_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-w", "--watch", action="store_true", help="keep the board up to date")
    parser.add_argument(
        "-o", "--output", choices=BOARD_FORMATS, help="wide has every row whole, and more columns"
    )


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Tables hold ± and the names of subsets, which not every locale has.
        sys.stdout.reconfigure(errors="backslashreplace")
    module = f"evalfleet.cli.{arguments.command}{'_' * iskeyword(arguments.command)}"
    return exit_code("evalfleet", lambda: import_module(module).main(arguments))


def exit_code(program: str, command: Callable[[], int]) -> int:
    """Runs a command, and puts its failure in words."""
    try:
        return int(command())
    except BrokenPipeError:
        # Its reader has seen enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FAILED
    except (PermanentError, OSError) as error:
        print(f"{program}: {printable(str(error))}", file=sys.stderr)
        return Exit.INVALID if isinstance(error, InvalidInputError | StoreRefusedError) else Exit.FAILED
    except KeyboardInterrupt:
        return Exit.FAILED
