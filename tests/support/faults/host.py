"""The processes of the test's own rig and bridge, and no others, as this machine sees them."""

from contextlib import suppress

import psutil

from support.faults.witness import ATTEMPT


class Host:
    def __init__(self, rig, bridge):
        self.first = psutil.Process(int(rig.kube("pid").stdout))
        self._attempts = bridge.root / ".evalfleet/attempts"

    def api_server(self):
        (server,) = (process for process in self.first.children() if process.name() == "kube-apiserver")
        return server

    def operators(self):
        """By the name of the pod."""
        return _by_variable("HOSTNAME", self.first.children(recursive=True), "operator")

    def tasks(self):
        """By the name of the attempt."""
        outside = []
        for file in self._attempts.glob("*/*/pid"):
            with suppress(psutil.Error, ValueError, OSError):
                job = psutil.Process(int(file.read_text()))
                # The id may be another process's by now.
                if str(file.with_name("job.sh")) in job.cmdline():
                    outside += job.children(recursive=True)
        in_pods = _by_variable(ATTEMPT, self.first.children(recursive=True), "--state-to-log")
        return in_pods | _by_variable(ATTEMPT, outside, "--state-tmp-file")

    def bridge_folders(self):
        return [folder.name for folder in self._attempts.glob("*/*")]


def _by_variable(name, processes, argument):
    found = {}
    for process in processes:
        with suppress(psutil.Error, KeyError):
            if argument in process.cmdline():
                found[process.environ()[name]] = process
    return found
