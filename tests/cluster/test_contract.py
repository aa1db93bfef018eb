"""The runners' contract on a cluster: in pods, and through a bridge on each of the other five."""

import pytest

from support.bridge import InPods
from support.contract import RunnerContract


class TestOnACluster(RunnerContract):
    @pytest.fixture(params=["Kubernetes", "Local", "Slurm", "DLC", "VOLC", "RJOB"])
    def place(self, request, operator, space, bridged):
        if request.param != "Kubernetes":
            return bridged(request.param)
        if not operator.cluster.rig:
            pytest.skip("only on the rig can a pod's process be killed from outside")
        return InPods(space, request.getfixturevalue("endpoint"), operator)
