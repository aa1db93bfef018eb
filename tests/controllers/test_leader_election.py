"""Two operators and one Lease, on a server that the test plays and a clock that only jumps."""

import asyncio

import pytest

from evalfleet.control.cluster.api import ApiError
from evalfleet.control.operator.leader_election import LeaderElector, LeaseLock
from evalfleet_api.errors import PermanentError
from support.virtual_time import in_virtual_time, now


class Stage:
    def __init__(self):
        self.lease = None
        self.writes = 0
        # The identities whose calls never return, and those at work.
        self.cut_off = set()
        self.working = []
        self.terms = []

    def start(self, identity):
        async def work():
            self.terms.append((identity, list(self.working), now()))
            self.working.append(identity)
            try:
                await asyncio.Future()
            finally:
                self.working.remove(identity)

        leadership = LeaderElector(Client(self, identity), LeaseLock("system", "evalfleet", identity))
        return leadership, asyncio.create_task(leadership.serve(work))

    def leaders(self):
        assert all(not others for _, others, _ in self.terms), "two worked at once"
        return [identity for identity, _, _ in self.terms]


@pytest.fixture
def stage():
    return Stage()


class Client:
    def __init__(self, stage, identity):
        self._stage, self._identity = stage, identity

    async def get(self, *_):
        await self._travel()
        return self._stage.lease

    async def create(self, _kind, _namespace, body):
        return await self.replace(_kind, body)

    async def replace(self, _, body):
        await self._travel()
        stage = self._stage
        if body["metadata"].get("resourceVersion") != (stage.lease and stage.writes):
            raise ApiError(409, "conflict")
        stage.writes += 1
        spec = body["spec"] | {"renewTime": stage.writes}
        stage.lease = {"metadata": {"resourceVersion": stage.writes}, "spec": spec}
        return stage.lease

    async def _travel(self):
        await asyncio.sleep(0.01)
        if self._identity in self._stage.cut_off:
            await asyncio.Future()


async def with_a_standby(stage):
    first = stage.start("a")
    await asyncio.sleep(1)
    stage.start("b")
    await asyncio.sleep(59)
    assert stage.leaders() == ["a"]
    return first


@in_virtual_time
async def test_a_leader_that_is_cut_off_stops_before_the_standby_begins_and_then_stands_by(stage):
    await with_a_standby(stage)
    stage.cut_off.add("a")
    await asyncio.sleep(11)
    assert stage.working == []
    await asyncio.sleep(9)
    assert stage.working == ["b"]
    stage.cut_off.clear()
    await asyncio.sleep(60)
    assert stage.leaders() == ["a", "b"]


@pytest.mark.parametrize("successor", ["standby", "restart"])
@in_virtual_time
async def test_a_lease_that_is_released_or_ones_own_is_taken_at_once(stage, successor):
    leadership, serving = await with_a_standby(stage)
    serving.cancel()
    await asyncio.wait([serving])
    if successor == "standby":
        await leadership.release()
    else:
        stage.start("a")
    await asyncio.sleep(3)
    assert stage.leaders() == ["a", "b" if successor == "standby" else "a"]


@pytest.mark.parametrize(("seconds", "terms"), [(5, 1), (120, 2)])
@in_virtual_time
async def test_after_an_outage_of_the_server_one_leads(stage, seconds, terms):
    await with_a_standby(stage)
    stage.cut_off |= {"a", "b"}
    await asyncio.sleep(seconds)
    stage.cut_off.clear()
    await asyncio.sleep(60)
    assert (len(stage.working), len(stage.leaders())) == (1, terms)


@pytest.mark.parametrize("moment", [0, 0.5, 1, 1.5])
@in_virtual_time
async def test_a_deleted_lease_does_not_let_the_standby_in(stage, moment):
    await with_a_standby(stage)
    await asyncio.sleep(moment)
    stage.lease = None
    await asyncio.sleep(60)
    assert stage.leaders() == ["a"]


async def test_a_lease_that_may_not_be_read_ends_the_operator_with_its_name():
    class Forbidding:
        async def get(self, *_):
            raise ApiError(403, "forbidden")

    with pytest.raises(PermanentError, match="system/evalfleet cannot be held: forbidden"):
        await LeaderElector(Forbidding(), LeaseLock("system", "evalfleet", "a")).serve(asyncio.Future)
