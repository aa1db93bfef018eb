"""The fault run: one hand of faults, or under `make faults` as many as are asked for."""

import os
import time
from collections import Counter
from contextlib import ExitStack, closing
from random import Random

import pytest

from support.bridge import Bridge
from support.endpoint import Endpoint
from support.faults.account import account_for
from support.faults.api import Api
from support.faults.deck import BRIDGE, CLAIM, KILL_TASK, KINDS, S3, deal
from support.faults.host import Host
from support.faults.playing import Game
from support.faults.runs import Runs, undisturbed
from support.faults.striking import Striker, upgrade_to_two
from support.faults.witness import ATTEMPT, Witness
from support.judging import model_or_judge
from support.s3 import NODE_ADDRESS, S3Server
from support.waiting import wait_until

FAULTS = int(os.environ.get("EVALFLEET_TEST_FAULTS", "1"))
SEED = int(os.environ.get("EVALFLEET_TEST_SEED", "0"))


@pytest.fixture
def two_operators(operator):
    if not operator.cluster.rig:
        pytest.skip("only on the rig can processes be killed and frozen")
    upgrade_to_two(operator)
    yield operator
    # The faults' upgrade makes this one replace the pods, with their counts of restarts.
    operator.install()


@pytest.fixture
def bridge(space, scheduler, tmp_path):
    bridge = Bridge(space, scheduler("Local"), tmp_path)
    # bash reads this before a job's script, whose folder has the attempt's name.
    (tmp_path / "bash_env").write_text(f'export {ATTEMPT}=$(basename "$(dirname "$0")")')
    bridge.config["allowRemoteCode"] = True
    bridge.scheduler.env["BASH_ENV"] = str(tmp_path / "bash_env")
    yield bridge
    print(bridge.log())
    bridge.stop()


@pytest.mark.timeout(900 + 30 * FAULTS, func_only=True)
def test_faults_change_no_result_repeat_only_what_was_in_flight_and_leave_nothing(
    two_operators, operator, space, bridge, tmp_path
):
    print(f"\nSeed {SEED}")
    rig, witness, random, began = operator.cluster.rig, Witness(), Random(SEED), time.monotonic()
    host = Host(rig, bridge)
    with ExitStack() as stack:
        here, inside = map(stack.enter_context, (witness.endpoint(), witness.endpoint(host.first.pid)))
        for_pods = inside.url.replace("127.0.0.1", NODE_ADDRESS)
        api, operators_api = (
            stack.enter_context(closing(Api(rig, name))) for name in (space.name, operator.namespace)
        )
        s3 = stack.enter_context(S3Server(tmp_path / "s3", rig))
        bridge.config["apiKeys"] = {ATTEMPT: [here.url]}
        bridge.start()
        urls = {CLAIM: for_pods, S3: for_pods, BRIDGE: here.url}
        runs = Runs(space, bridge, s3, operator.images.operator, urls)

        striker = stack.enter_context(closing(Striker(api, operators_api, host, operator, bridge)))
        game = Game(api, runs, striker, witness)
        while len(game.strikes) < FAULTS:
            game.play(deal(random, first=not game.strikes))
        game.finish()

        statuses = {item["metadata"]["name"]: item["status"] for item in space.get("evalruns")["items"]}
        outcomes = {run: runs.outcome(run, statuses[run.name]) for run in runs.started}

    kinds, account = Counter(strike.kind for strike in game.strikes), account_for(witness.asks, game.strikes)
    print(f"Seed {SEED}: {kinds.total()} faults on {len(outcomes)} runs, in {time.monotonic() - began:.0f} s")
    print(*(f"{kinds[kind]:5}  {kind}" for kind in KINDS), sep="\n")
    print(f"{account.repeated} of {len(witness.asks):,} requests were repeats; the bound is {account.bound}")
    assert set(kinds) == set(KINDS)
    assert account.complaints == []

    with Endpoint(model_or_judge) as endpoint:
        shapes = {run.shape for run in outcomes}
        expected = {shape: undisturbed(shape, endpoint.url, tmp_path / shape) for shape in shapes}
    for run, outcome in outcomes.items():
        assert outcome.scores == expected[run.shape].scores, run.name
        assert outcome.rows == expected[run.shape].rows, run.name
        requests = statuses[run.name]["requests"]
        asked = {ask.question for ask in witness.asks if ask.run == run.name}
        assert requests["done"] == requests["total"] == len(asked), run.name

    killed = [strike.victim for strike in game.strikes if strike.kind == KILL_TASK]
    for task in space.get("evaltasks")["items"]:
        name, status = task["metadata"]["name"], task["status"]
        kills = sum(victim.startswith(name) for victim in killed)
        assert status.get("failures", 0) <= kills, f"only a kill may use up a retry of {name}: {status}"

    def left_by_finished_runs():
        items = space.get("evaltasks,jobs,pods")["items"]
        return [*host.tasks(), *(item["metadata"]["name"] for item in items if not is_at_rest(item))]

    def left_by_deleted_runs():
        return [
            *space.kubectl("get", "evalruns,evaltasks,jobs,pods", "-o=name").stdout.split(),
            *host.bridge_folders(),
        ]

    assert_empties(left_by_finished_runs)
    space.kubectl("delete", "evalruns", "--all")
    assert_empties(left_by_deleted_runs)


def is_at_rest(item):
    metadata, status = item["metadata"], item["status"]
    if metadata.get("finalizers") or "deletionTimestamp" in metadata:
        return False
    if item["kind"] == "Job":
        return any(condition["type"] in ("Complete", "Failed") for condition in status.get("conditions", []))
    return status["phase"] in ("Succeeded", "Failed")


def assert_empties(left):
    try:
        wait_until(lambda: not left(), "the last things to go")
    except AssertionError:
        raise AssertionError(f"{left.__name__}: {left()}") from None
