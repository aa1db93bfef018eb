"""Whatever a task says of itself, the statuses can be stored, and the controllers and the board go on."""

import asyncio
import base64
import hashlib
import json
import math
import zlib
from datetime import UTC, datetime

import pytest
import regex
from hypothesis import example, given
from hypothesis import strategies as st

from evalfleet.commands.board.build import BoardMaker
from evalfleet.commands.board.plain import plain_lines
from evalfleet.commands.board.screen import screen_lines
from evalfleet.commands.generate.structural import structural_schema
from evalfleet.control.monitoring import gauges
from evalfleet.control.runners.base import Attempt, Output
from evalfleet_api.evalrun import EvalRunStatus
from evalfleet_api.evaltask import EvalTaskStatus
from evalfleet_api.reports import PackedReport, PlanReport, pack, unpack
from evalfleet_api.states import MARK, DatasetState, TaskState, last_state
from evalfleet_api.text import printable
from support.manifests import doubling
from support.properties import TEXT, damaged, forged, replaced, seeded
from support.world import World, pair, state

pytestmark = pytest.mark.slow

# What is left of etcd's 1.5 MiB beside two copies of the largest spec.
ROOM = 1_100_000
SCHEMAS = {kind: structural_schema(kind) for kind in (EvalRunStatus, EvalTaskStatus)}
PROGRESS = {"name": "quiz", "phase": "inferencing", "done": 5, "total": 9, "rate": 2.5, "elapsedSeconds": 2.0}
RECORD = {
    "name": "a",
    "pid": 7,
    "phase": "inferencing",
    "elapsedSeconds": 3.0,
    "steps": 4,
    "log": "a.out",
    "trouble": "slow",
    "note": "idle",
    "error": "no",
    "usage": {"answered": 5, "promptTokens": 9},
    "datasets": [PROGRESS | {"log": "a.out", "problem": "none", "extra": {"POST": 5, "mode": "a"}}],
    "report": {"sha256": "0", "data": "AA=="},
}
PIECES = [{"task": 0, "start": 0, "end": 50, "tokens": 50}, {"task": 1, "start": 50, "end": 100, "tokens": 5}]
PLAN = {
    "experiment": "e",
    "pairs": [
        pair(100, name, pieces=PIECES, judge=None).model_dump(mode="json") for name in ("quiz", "exam")
    ],
    "problems": ["a"],
    "warnings": ["b"],
}
SCORE = {"model": "m", "dataset": "quiz", "version": "1", "metric": "accuracy", "mode": "gen", "value": 1.5}
GATE = {"model": "m", "dataset": "quiz", "metric": "a", "value": 1.5, "passed": False, "reason": "low"}
SUMMARY = {
    "file": "s",
    "scoresLeftOut": 0,
    "summary": {
        "complete": True,
        "directory": "d",
        "problems": ["a"],
        "warnings": ["b"],
        "gates": [GATE],
        "scores": [SCORE | {"stderr": 0.5, "valueBounds": [1.0, 2.0], "rows": 9, "outcomes": {"wrong": 9}}],
    },
}
PARTITIONERS = [
    *({"type": kind} for kind in ("Naive", "NumWorker")),
    *({"type": "Size", "cost": cost, "maxTaskSize": 400} for cost in ("Tokens", "Rows")),
]


def check_against(schema, value):
    """As the API server would."""
    if isinstance(value, dict):
        assert len(value) <= schema.get("maxProperties", math.inf)
        for name, member in value.items():
            check_against(schema.get("properties", {}).get(name) or schema["additionalProperties"], member)
    elif isinstance(value, list):
        assert len(value) <= schema.get("maxItems", math.inf)
        for member in value:
            check_against(schema["items"], member)
    elif isinstance(value, str):
        assert len(value) <= schema.get("maxLength", math.inf)
        assert regex.search(schema.get("pattern", ""), value)
    else:
        assert -(2**63) < value < 2**63
        assert schema.get("minimum", -math.inf) <= value <= schema.get("maximum", math.inf)


def check_storable(status):
    document = status.dump()
    check_against(SCHEMAS[type(status)], document)
    text = json.dumps(document, ensure_ascii=False)
    assert len(regex.sub("[<>&\u2028\u2029]", "escape", text).encode()) < ROOM
    # Or it would be ignored, or written again and again.
    assert type(status).model_validate(json.loads(text)) == status


def check_world(world):
    run = world.resources.current
    for resource in (run, *world.tasks()):
        check_storable(resource.status)
    board = BoardMaker(world.site).board(run, world.tasks(), datetime.now(UTC))
    json.dumps(board.dump(), allow_nan=False)
    for line in (*plain_lines([board]), *(line.text for line in screen_lines([board], 120, 40))):
        assert printable(line) == line
    assert all(math.isfinite(value) for value in gauges.gauges(run, world.tasks()).values())


def packed(document):
    raw = json.dumps(document).encode()
    return PackedReport(
        sha256=hashlib.sha256(raw).hexdigest(), data=base64.b64encode(zlib.compress(raw)).decode()
    )


COUNTS = st.integers(0, 2**53 - 1)
STATES = st.builds(
    state,
    name=TEXT,
    pid=COUNTS,
    error=st.none() | TEXT,
    datasets=st.lists(st.builds(DatasetState, name=TEXT, done=COUNTS, rate=st.floats(0, 1e9)), max_size=3),
)


@seeded(50)
@given(STATES, STATES, st.data())
def test_a_record_is_read_back_whatever_lies_around_it(older, newer, data):
    first, last = (f"{MARK}{item.model_dump_json()}\n" for item in (older, newer))
    spoilt = data.draw(damaged(last.encode())).decode(errors="replace")
    assert last_state(f"{first}{spoilt}\n{last}a line of the log\n", mark=MARK) == newer
    assert last_state(first + last[: data.draw(st.integers(0, len(last) - 2))], mark=MARK) == older
    assert isinstance(last_state(first + spoilt, mark=MARK), TaskState)


@seeded(100)
@given(forged(RECORD), st.sampled_from([None, 0, 4]))
@example(RECORD | {"error": "\0" * 4000}, 4)
@example(RECORD | {"datasets": [dict.fromkeys(["name", "log", "problem"], "<" * 1024)] * 256}, None)
@example(RECORD | {"datasets": [PROGRESS | {"rate": 5e-324}]}, None)
def test_a_forged_record_holds_up_no_other_task(record, exit_code):
    async def play():
        one_by_one = {"partitioner": {"type": "Naive"}, "runner": {"maxNumWorkers": 1}}
        world = await World(datasets=[doubling(), doubling("exam")], infer=one_by_one).plan()
        [forger] = world.tasks("Infer", "Running")
        said = last_state(json.dumps(record))
        world.runner.outputs[Attempt.current(forger).name] = Output(said)
        world.now += 1
        check_world(await world.settle())
        await world.end(forger, exit_code, said=said)
        check_world(world)
        assert [task.spec.datasets for task in world.tasks("Infer", "Running")] == [["exam"]]

    asyncio.run(play())


async def test_a_task_cannot_make_the_operator_keep_what_is_not_its_own():
    world = await World().plan()
    many, report = (
        [DatasetState(name=str(n)) for n in range(256)],
        PackedReport(sha256="", data="A" * 500_000),
    )
    told = await world.tell(world.tasks("Infer")[0], 1, datasets=many, report=report)
    assert (len(told.status.state.datasets), told.status.state.report) == (1, None)


@seeded(100)
@given(forged(PLAN), st.sampled_from(PARTITIONERS))
@example(replaced(PLAN, ("pairs", 0, "requests"), 2**63), PARTITIONERS[0])
@example(replaced(PLAN, ("pairs", 0, "pendingRows"), 10**400), PARTITIONERS[1])
@example(replaced(PLAN, ("pairs", 0, "pendingRequests"), 0), PARTITIONERS[3])
def test_a_forged_plan_is_carried_out_or_fails_its_run(report, partitioner):
    async def play():
        world = await World(
            datasets=[doubling(), doubling("exam")], infer={"partitioner": partitioner}
        ).settle()
        await world.end(world.tasks("Plan")[0], said=state(report=packed(report)))
        check_world(world)
        assert world.tasks(phase="Running") or world.status.reason == "InvalidInput"

    asyncio.run(play())


@seeded(100)
@given(forged(SUMMARY))
@example(replaced(SUMMARY, ("summary", "scores", 0, "value"), math.nan))
@example(replaced(SUMMARY, ("summary", "scores", 0, "metric"), "<" * 10**6))
@example(replaced(SUMMARY, ("summary", "gates"), [GATE | {"passed": True}] * 512 + [GATE]))
def test_a_forged_summary_ends_its_run(report):
    async def play():
        world = await World(gates=[{"dataset": "quiz", "min": 1}]).plan(rows=0)
        while not world.tasks("Summarize"):
            await world.end(world.tasks(phase="Running")[0])
        await world.end(world.tasks("Summarize")[0], said=state(report=packed(report)))
        check_world(world)
        assert world.status.finished
        if world.status.gates:
            assert len(world.status.gates) == len(report["summary"]["gates"])

    asyncio.run(play())


@seeded(50)
@given(st.lists(TEXT, max_size=3), st.data())
def test_a_report_arrives_whole_or_not_at_all(warnings, data):
    report = PlanReport(experiment="e", pairs=[pair(3)], warnings=warnings)
    whole = pack(report)
    assert unpack(whole, PlanReport) == report
    spoilt = whole.model_copy(
        update={"data": data.draw(damaged(whole.data.encode())).decode(errors="replace")}
    )
    try:
        found = unpack(spoilt, PlanReport)
    except ValueError:
        return
    assert found == report
