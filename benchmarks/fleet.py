"""The operator with thousands of tasks, on a real control plane whose node is played by a script.

It needs what tests/rigs/kube needs: root on Debian, and micromamba.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from fleet_trials import TASKS_OF_A_RUN
from measuring import Figure, report

from evalfleet_api.summary import format_table

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))

from support.rig import KUBE, Rig, install_tools, why_no_rig  # noqa: E402

# Nothing is timed while the live tasks start, so they need not wait for the Job controller.
_NO_LIMIT = 10_000


def trial(name, folder, runs, qps):
    """On a control plane of its own, and in its network, where the API server can reach the node."""
    rig = Rig(keep=False)
    try:
        rig.up("--no-node", KUBE_QPS=str(qps))
        command = [sys.executable, HERE / "fleet_trials.py", name, rig.state, folder, str(runs)]
        subprocess.run(["env", f"KUBE_STATE={rig.state}", KUBE, "exec", *command], check=True)
    finally:
        rig.down()
    return json.loads((folder / f"{name}.json").read_text())


def throughput(folder, runs, qps):
    tasks = runs * TASKS_OF_A_RUN
    ours, plain = (trial(name, folder, runs, qps) for name in ("through_operator", "by_script"))
    print(f"{format_table(costs(tasks, ours, plain))}\n", flush=True)
    ratio, cpu = ours["seconds"] / plain["seconds"], ours["cpu"]["the operator"]
    memory, each = ours["mebibytes"], 1000 * cpu / tasks
    return [
        Figure(
            f"{tasks:,} tasks in {runs} runs, controllers at {qps} QPS",
            f"{ours['seconds']:.1f} s",
            f"a plain script {plain['seconds']:.1f} s",
            f"{ratio:.2f} times",
            "at most 1.25",
            ratio <= 1.25,
        ),
        Figure(
            f"  operator CPU, with {ours['reads']:,} logs read",
            f"{cpu:.1f} s",
            "",
            f"{each:.1f} ms a task",
            "at most 30",
            each <= 30,
        ),
        Figure(
            "  operator memory, peak", f"{memory:.0f} MiB", "", f"{memory:.0f} MiB", "under 200", memory < 200
        ),
    ]


def costs(tasks, *sides):
    """Where the time goes. Requests that are rarer than one in a hundred tasks are left out."""
    table = [["for each task", "evalfleet", "a plain script"]]
    for name in sides[0]["cpu"]:
        table.append(
            [f"CPU of {name}", *(f"{1000 * side['cpu'].get(name, 0) / tasks:.1f} ms" for side in sides)]
        )
    for name in sorted(
        {name for side in sides for name in side["requests"]}, key=lambda name: name.split()[::-1]
    ):
        counts = [side["requests"].get(name, 0) / tasks for side in sides]
        if max(counts) >= 0.01:
            table.append([name, *(f"{count:.2f}" for count in counts)])
    return table


def live(folder, runs):
    found = trial("live", folder, runs, _NO_LIMIT)
    idle, busy, restart, memory = (found[name] for name in ("idle", "busy", "restart", "mebibytes"))
    return [
        Figure(
            f"{runs * TASKS_OF_A_RUN:,} live tasks, nothing changes",
            f"{idle['reads']:.1f} logs read/s",
            f"{busy['cores']:.3f} cores when every read brings progress",
            f"{idle['cores']:.3f} cores",
            "under 0.02",
            idle["cores"] < 0.02,
        ),
        Figure(
            "  restarted, until every run has new pods",
            f"{restart:.1f} s",
            "",
            f"{restart:.1f} s",
            "at most 20",
            restart <= 20,
        ),
        Figure(
            "  operator memory, peak", f"{memory:.0f} MiB", "", f"{memory:.0f} MiB", "under 200", memory < 200
        ),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20, help=f"of {TASKS_OF_A_RUN} tasks each (default: 20)")
    parser.add_argument(
        "--qps",
        type=int,
        default=100,
        help="the requests a second of the Job controller and the scheduler, for the operator and the script "
        "alike (default: 100; Kubernetes' own are 20 and 50)",
    )
    parser.add_argument("--only", choices=("throughput", "live"))
    arguments = parser.parse_args()
    if reason := why_no_rig():
        sys.exit(f"fleet.py cannot run here: {reason}")
    install_tools()
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "live":
            figures += throughput(Path(folder), arguments.runs, arguments.qps)
        if arguments.only != "throughput":
            figures += live(Path(folder), arguments.runs)
    report(figures)


if __name__ == "__main__":
    main()
