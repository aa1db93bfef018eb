"""A bridge's own machine, with a script in the task's place."""

import asyncio

import pytest

from evalfleet.control.controllers.site import Site
from evalfleet.control.runners.base import Attempt, Ended, Pace
from evalfleet.control.runners.external.runner import ExternalRunner
from evalfleet.control.runners.folders import AttemptFolder
from evalfleet.control.schedulers.site import Offers, Schedulers
from evalfleet_api.errors import InvalidInputError
from support.world import World, local_model

DEAF = 'trap "" TERM; echo "$CUDA_VISIBLE_DEVICES" >.devices; mv .devices devices; sleep 120'


def runner_with(gpus, root):
    return ExternalRunner(
        root=root,
        scratch=root / "attempts",
        gpus=gpus,
        schedulers=Schedulers(Offers(local={"pollSeconds": 0.2, "graceSeconds": 1})),
        takes=lambda _: True,
        on_change=lambda _: None,
        pace=Pace(1, 1),
    )


@pytest.fixture
async def attempts(monkeypatch):
    prepare = AttemptFolder.prepare
    monkeypatch.setattr(AttemptFolder, "prepare", lambda *call: prepare(*call) and ["bash", "-c", DEAF])
    world = World(Site("Local", 2), models=[local_model("a", gpus=1), local_model("b", gpus=1)])
    await world.plan()
    return [Attempt.current(task) for task in world.tasks("Infer")]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.05)


@pytest.mark.slow
async def test_a_gpu_stays_held_over_a_restart_and_is_freed_even_of_a_task_that_will_not_stop(
    attempts, tmp_path
):
    first, second = attempts
    async with runner_with(["5"], tmp_path) as runner:
        assert runner.claim_gpus(first)
        await runner.submit(first, peers=1)
        await until((tmp_path / "devices").exists)
    assert (tmp_path / "devices").read_text() == "5\n"

    async with runner_with(["5"], tmp_path) as runner:
        assert not runner.claim_gpus(second)
        await runner.cancel(first)
        await until(lambda: runner.claim_gpus(second))
        assert isinstance((await runner.poll([first]))[first.name], Ended)


async def test_a_bridge_without_gpus_refuses_a_task_that_asks_for_one(attempts, tmp_path):
    async with runner_with([], tmp_path) as runner:
        assert runner.claim_gpus(attempts[0])
        with pytest.raises(InvalidInputError, match="gpus: 1, but this machine offers 0"):
            await runner.submit(attempts[0], peers=1)
