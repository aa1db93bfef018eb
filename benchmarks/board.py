"""How long `kubectl board` takes beside `kubectl get evaltasks`, on a run that exists.

python benchmarks/board.py KUBECONFIG NAMESPACE RUN
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

ROUNDS = 7


def seconds(command):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    began = time.perf_counter()
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main(kubeconfig, namespace, run):
    where = [f"--kubeconfig={kubeconfig}", f"--namespace={namespace}"]
    board = ["kubectl", "board", run, *where]
    get = ["kubectl", "get", "evaltasks", f"--selector=evalfleet.dev/run={run}", *where]
    rounds = [(seconds(board), seconds(get)) for _ in range(ROUNDS)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    print(f"kubectl board {ours:.2f} s, kubectl get {theirs:.2f} s: {ours / theirs:.1f} times as long")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
