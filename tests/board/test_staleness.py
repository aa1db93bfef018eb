"""The operator's heartbeats, and what the board makes of their absence."""

from datetime import UTC, datetime, timedelta

import pytest

from evalfleet.commands.board.build import BoardMaker
from evalfleet.commands.board.plain import plain_lines
from evalfleet.commands.board.screen import screen_lines
from evalfleet.commands.board.view import gone_stale
from evalfleet.control.operator.heartbeats import Heartbeats
from evalfleet.control.resources.cluster import ClusterResources
from evalfleet_api.evalrun import RERUN_ANNOTATION
from evalfleet_api.states import DatasetState
from support.world import World, local_model

BUSY = DatasetState(name="quiz", phase="inferencing", done=40, total=100, rate=2, elapsed_seconds=20)


async def busy(**spec):
    world = await World(models=[local_model(gpus=1)], **spec).plan()
    await world.tell(world.tasks("Infer")[0], datasets=[BUSY])
    return world


def stamped(world, bridge_trouble=lambda *_: None):
    """The run as the operator would have written it just now."""
    run = world.resources.current
    return run.model_copy(
        update={"status": Heartbeats(world.resources, bridge_trouble).stamp(run, run.status)}
    )


def board(world, run, later, cut_off=None):
    now = run.status.heartbeat.time + timedelta(seconds=later)
    return BoardMaker(world.site).board(run, world.tasks(), now, cut_off)


def renderings(found):
    screens = (screen_lines(boards, 200, 50) for boards in ([found], [found, found]))
    return ["\n".join(plain_lines([found])), *("\n".join(line.text for line in lines) for lines in screens)]


async def test_without_heartbeats_the_board_says_since_when_and_nothing_on_it_moves():
    world = await busy()
    run = stamped(world)
    fresh, stale, later = (board(world, run, seconds) for seconds in (24, 30, 3000))

    assert (fresh.stale_since, fresh.notes, fresh.seconds_left) == (None, [], 30)
    assert all("2.0 it/s" in text and "about 30s left" in text for text in renderings(fresh))
    assert (stale.stale_since, stale.seconds_left, stale.over) == (run.status.heartbeat.time, None, False)
    assert (stale.rows, stale.seconds) == (later.rows, later.seconds)
    assert [(row.status, row.done) for row in stale.rows if row.stage == "Infer"] == [("stale", 40)]
    for text in renderings(stale):
        assert (
            f"stale since {stale.stale_since:%Y-%m-%d %H:%M:%S} UTC (30s ago): the operator is down" in text
        )
        assert [words for words in ("it/s", "about", "1 running", "1 GPU", "so far") if words in text] == []


async def test_a_long_answer_is_not_taken_for_a_dead_operator():
    world = await busy()
    run = stamped(world)
    beat = run.status.heartbeat.model_copy(update={"time": datetime.now(UTC) + timedelta(hours=1)})
    found = board(
        world, run.model_copy(update={"status": run.status.model_copy(update={"heartbeat": beat})}), 5
    )
    assert (found.stale_since, found.notes, found.rows[1].status) == (None, [], "inferencing")


async def test_a_reader_that_is_cut_off_and_a_stored_board_that_is_old_are_stale_too():
    world = await busy()
    run = stamped(world)
    fresh = board(world, run, 1)
    for found in (board(world, run, 1, "no route"), gone_stale(fresh, fresh.time, "no route")):
        assert (found.notes[0].endswith(": no route"), found.seconds_left) == (True, None)
        assert (found.rows[1].status, found.rows[1].rate, found.tasks["stale"]) == ("stale", None, 1)


async def test_the_tasks_of_a_bridge_that_is_away_are_stale_under_a_live_operator():
    world = await busy(infer={"runner": {"type": "Slurm", "bridge": "hpc"}})
    assert board(world, stamped(world), 5).stale_since is None

    run = stamped(world, lambda namespace, bridge: "away")
    found = board(world, run, 5)
    assert found.stale_since == world.tasks("Infer")[0].status.state_time
    assert "bridge hpc" in found.notes[0]
    assert (found.rows[1].status, found.rows[1].rate, found.seconds_left) == ("stale", None, None)
    assert found.rows == board(world, run, 20).rows


@pytest.mark.parametrize("change", [{"generation": 9}, {"annotations": {RERUN_ANNOTATION: "again"}}])
async def test_a_finished_run_goes_stale_only_when_a_change_is_not_taken_up(change):
    world = await busy()
    await world.finish()
    run = stamped(world)
    assert (board(world, run, 10**6).stale_since, board(world, run, 10**6).over) == (None, True)

    found = board(world, run.model_copy(update={"metadata": run.metadata.model_copy(update=change)}), 60)
    assert ("has not taken that up" in found.notes[0], found.over) == (True, False)


class Stored:
    """An API server, as far as statuses go."""

    def __init__(self):
        self.writes = []

    async def replace_status(self, kind, body):
        name = body["metadata"]["name"]
        self.writes.append(name)
        return body | {"metadata": {"name": name, "uid": name, "resourceVersion": str(len(self.writes) + 1)}}


async def writes_in_ten_minutes(statuses):
    api, now = Stored(), datetime(2026, 9, 3, tzinfo=UTC)
    resources = ClusterResources(api, lambda _: None)
    heartbeats = Heartbeats(resources, lambda *_: None, lambda: now)
    resources.stamp = heartbeats.stamp
    for number, status in enumerate(statuses):
        metadata = {"name": f"run-{number}", "uid": f"run-{number}", "resourceVersion": "1"}
        resources.run_cache.put({"metadata": metadata, "status": status})
    for _ in range(600):
        await heartbeats.write_those_due()
        now += timedelta(seconds=1)
    return len(api.writes)


MOVING = {"phase": "Inferring", "reason": "Inferring"}
HELD_UP = {"phase": "Inferring", "reason": "WaitingForQuota"}


@pytest.mark.parametrize(
    ("statuses", "writes"),
    [
        ([{"phase": phase, "reason": phase} for phase in ("Succeeded", "Failed", "Suspended")], 0),
        ([MOVING], 60),
        ([HELD_UP], 10),
        ([MOVING] * 200, 600),
        ([MOVING] * 100 + [HELD_UP] * 100, 1200),
    ],
    ids=["at rest", "moving", "held up", "many", "many of both"],
)
async def test_heartbeats_cost_nothing_at_rest_and_never_more_than_two_writes_a_second(statuses, writes):
    assert await writes_in_ten_minutes(statuses) == writes
