"""Starting the transfer pod through kubectl, reading from it, and removing it."""

import json
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import IO

from evalfleet.commands import say
from evalfleet.commands.fetch.pods import Body, best_job, send_command, sender_pod
from evalfleet.control import names
from evalfleet.control.cluster.kubectl import Kubectl, KubectlError, path_of
from evalfleet.control.names import CONTAINER
from evalfleet.control.runners.base import Ended, Running
from evalfleet.control.runners.kubernetes.pod_status import observe_pod
from evalfleet_api.meta import Metadata
from evalfleet_api.text import duration

_POLL_SECONDS = 0.3


def find_job(kubectl: Kubectl, run: Metadata) -> Body | None:
    selector = f"{names.RUN_LABEL}={names.label_value(run.name)}"
    with kubectl.start_raw(path_of("jobs", run.namespace), labelSelector=selector) as call:
        return best_job(call.json()["items"])


class TransferPod:
    def __init__(self, kubectl: Kubectl, run: Metadata) -> None:
        self._kubectl = kubectl
        self._run = run
        # Chosen here, so that the pod can be removed even if its creation is never confirmed.
        self._name = names.task_name(run.name, "Fetch", None, secrets.token_hex(8))
        self._path = path_of("pods", run.namespace)

    @contextmanager
    def running(self, job: Body, timeout: float) -> Iterator[None]:
        body = json.dumps(sender_pod(job, self._run, self._name)).encode()
        try:
            with self._kubectl.start("create", f"--raw={self._path}", "--filename=-", given=body) as call:
                call.text()
            self._wait(timeout)
            yield
        finally:
            self._remove()

    @contextmanager
    def stream(self, experiment: str, *, everything: bool) -> Iterator[IO[bytes]]:
        flags = [f"--namespace={self._run.namespace}", f"--container={CONTAINER}"]
        command = send_command(experiment, everything=everything)
        with self._kubectl.start("exec", *flags, self._name, "--", *command) as call:
            try:
                yield call.output
            except ConnectionError:
                # The sender's own error, or kubectl's, says better why the stream has ended.
                deque(call.lines(), 0)
                raise

    def _wait(self, timeout: float) -> None:
        deadline, shown = time.monotonic() + timeout, "starting"
        while True:
            with self._kubectl.start_raw(f"{self._path}/{self._name}") as call:
                seen = observe_pod(call.json(), datetime.now(UTC))
            if isinstance(seen, Running):
                return
            if isinstance(seen, Ended):
                cause = seen.cause or f"exit code {seen.exit_code}"
                raise KubectlError(
                    f"the pod that sends the files ended ({cause}); check the run's task image"
                )
            if time.monotonic() > deadline:
                raise KubectlError(
                    f"the pod that sends the files did not start in {duration(timeout)} ({seen.message}); "
                    "mend that, or raise --timeout"
                )
            if seen.message != shown:
                shown = seen.message
                say(f"Waiting for pod {self._name}: {shown}")
            time.sleep(_POLL_SECONDS)

    def _remove(self) -> None:
        flags = [f"--namespace={self._run.namespace}", "--ignore-not-found", "--wait=false"]
        try:
            with self._kubectl.start("delete", *flags, "pod", self._name) as call:
                call.text()
        except KubectlError as error:
            say(f"Warning: pod {self._name} may be left, until the run is deleted: {error}")
