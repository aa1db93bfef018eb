"""The second round, in which judges are asked."""

from datetime import UTC, datetime

from evalfleet.commands.board.build import BoardMaker
from evalfleet_api.reports import PlanReport, pack
from support.manifests import doubling
from support.world import World, local_model, pair, state

SPEC = {
    "judges": [local_model("j", gpus=2)],
    "datasets": [doubling(), doubling("essays", scorer={"type": "Judge", "judge": "j"})],
    "infer": {"partitioner": {"type": "Naive"}},
}


def running(world):
    tasks = world.tasks(phase="Running")
    return [(task.spec.stage, task.spec.model, *task.spec.datasets) for task in tasks]


def task(world, *wanted):
    return world.tasks(phase="Running")[running(world).index(wanted)]


async def begun(**spec):
    return await World(**SPEC | spec).plan(pairs=[pair(10), pair(10, "essays", continues=True)])


async def plan_judges(world, rows=7):
    plan = task(world, "Plan", None)
    report = PlanReport(experiment=plan.spec.experiment, pairs=[pair(rows, "essays", "j")])
    await world.end(plan, said=state(report=pack(report)))


async def test_a_judged_dataset_goes_round_again_and_holds_up_no_other():
    world = await begun()
    await world.end(task(world, "Infer", "m", "essays"))
    assert running(world) == [("Infer", "m", "quiz"), ("Plan", None)]
    await plan_judges(world)
    assert task(world, "Infer", "j", "essays").spec.gpus == 2
    world.restart()
    await world.end(task(world, "Infer", "m", "quiz"))
    assert running(world) == [("Infer", "j", "essays"), ("Eval", "m", "quiz")]
    assert (world.status.phase, world.status.requests.total, world.status.tasks.total) == (
        "Evaluating",
        27,
        8,
    )
    board = BoardMaker(world.site).board(world.resources.current, world.tasks(), datetime.now(UTC))
    assert [row.name for row in board.rows[-4:]] == [
        "Plan, round 2",
        "Infer j/essays",
        "Eval m/essays",
        "Summarize",
    ]

    await world.end(task(world, "Eval", "m", "quiz"))
    await world.end(task(world, "Infer", "j", "essays"))
    assert running(world) == [("Eval", "m", "essays")]
    await world.finish()
    assert world.status.phase == "Succeeded"


async def test_when_the_judges_cannot_be_planned_the_rest_is_summarized_with_the_cause():
    world = await begun()
    await world.end(task(world, "Infer", "m", "essays"))
    await world.end(task(world, "Plan", None), 4, said=state(error="the judge has changed"))
    await world.finish(complete=False)
    assert [item.spec.datasets for item in world.tasks("Eval")] == [["quiz"]]
    assert "the judge has changed" in world.status.message


async def test_mode_infer_asks_no_judge_and_mode_eval_asks_only_the_judge():
    world = await begun(mode="Infer")
    await world.finish()
    assert not any(item.spec.round > 1 for item in world.tasks())

    answered = pair(10, "essays", continues=True).model_copy(
        update={"pending_rows": 1, "pending_requests": 1}
    )
    world = await World(**SPEC, mode="Eval").plan(pairs=[pair(10), answered])
    await plan_judges(world)
    assert running(world) == [("Infer", "j", "essays")]


async def test_a_watcher_leaves_judged_datasets_to_the_second_round():
    world = await begun(eval={"task": "EvalWatch"})
    await world.end(task(world, "Infer", "m", "essays"))
    await plan_judges(world, rows=0)
    assert [item.spec.datasets for item in world.tasks("Eval") if item.spec.watched] == [["quiz"]]
    assert ("Eval", "m", "essays") in running(world)
