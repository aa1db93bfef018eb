"""The scripted endpoint as a program for `launch`: PORT [the number whose question it dies of, once]."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from endpoint import Endpoint, doubles, question_of


def script(body):
    with Path("asked").open("a") as asked:
        print(question_of(body), file=asked)
    if question_of(body).split()[-1] in sys.argv[2:] and not Path("died").exists():
        Path("died").touch()
        print("CUDA error: an illegal memory access", flush=True)
        os._exit(3)
    if Path("hold").exists():
        threading.Event().wait()
    return doubles(body)


worker = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"], start_new_session=True)
with Path("servers").open("a") as servers:
    facts = {"pids": [os.getpid(), worker.pid], "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}
    print(json.dumps(facts | {"port": sys.argv[1]}), file=servers)
print("Its key is", os.environ.get("SERVER_KEY"), flush=True)
with Endpoint(script, ("127.0.0.1", int(sys.argv[1]))):
    threading.Event().wait()
