"""The runners' contract under `evalfleet run`. Its Local tasks end with it: test_recovery.py has those."""

import pytest

from support.contract import RunnerContract

pytestmark = pytest.mark.slow


class TestOnALoginNode(RunnerContract):
    @pytest.fixture(params=["Slurm", "DLC", "VOLC", "RJOB"])
    def place(self, request, login_node):
        return login_node(request.param)
